// The near field written directly in CUDA, on the arrays of nearfield_problem.py: the peer of examples/nearfield.tile.
// Leaves have 256 slots. Rows are cut into chunks, and source leaves are staged in shared memory.
#include <cuda_runtime.h>
constexpr int W = 256;
struct Args {
  const float *pos, *mass;
  const unsigned char *mask;
  const int *off, *nbr;
  float4 *part, *out;
};
__device__ inline float4 fetch(const Args &a, int k) { // a dead slot becomes a distant massless source
  return a.mask[k] ? make_float4(a.pos[3 * k], a.pos[3 * k + 1], a.pos[3 * k + 2], a.mass[k])
                   : make_float4(1e18f, 0, 0, 0);
}
__device__ inline void pair(float4 t, float4 s, float eps2, float4 &f, bool skip = false) {
  float dx = s.x - t.x, dy = s.y - t.y, dz = s.z - t.z;
  float r = skip ? 0.f : rsqrtf(fmaf(dz, dz, fmaf(dy, dy, fmaf(dx, dx, eps2))));
  float mr = s.w * r, w = mr * (r * r);
  f.x = fmaf(w, dx, f.x);
  f.y = fmaf(w, dy, f.y);
  f.z = fmaf(w, dz, f.z);
  f.w = __fsub_rn(f.w, mr);
}
__device__ inline void add(float4 &a, float4 b) {
  a.x += b.x;
  a.y += b.y;
  a.z += b.z;
  a.w += b.w;
}
template <int T> __global__ __launch_bounds__(W / T) void pairs(Args a, int chunk, float eps2) {
  constexpr int N = W / T;
  __shared__ float4 tile[W];
  const int leaf = blockIdx.x, first = a.off[leaf] + blockIdx.y * chunk,
            last = min(first + chunk, a.off[leaf + 1]);
  if (first >= last)
    return;
  float4 t[T], f[T];
#pragma unroll
  for (int i = 0; i < T; i++) {
    t[i] = fetch(a, leaf * W + i * N + threadIdx.x);
    f[i] = make_float4(0, 0, 0, 0);
  }
  for (int e = first; e < last; e++) {
    const int base = a.nbr[e] * W;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < T; i++)
      tile[i * N + threadIdx.x] = fetch(a, base + i * N + threadIdx.x);
    __syncthreads();
#pragma unroll(64 / T)
    for (int j = 0; j < W; j++) {
      const float4 s = tile[j];
#pragma unroll
      for (int i = 0; i < T; i++)
        pair(t[i], s, eps2, f[i]);
    }
  }
  float4 *dst = a.part + size_t(a.off[leaf] / chunk + leaf + blockIdx.y) * W;
#pragma unroll
  for (int i = 0; i < T; i++)
    dst[i * N + threadIdx.x] = f[i];
}
__global__ void gather(Args a, int chunk) {
  const int leaf = blockIdx.x, n = (a.off[leaf + 1] - a.off[leaf] + chunk - 1) / chunk,
            k = leaf * W + threadIdx.x;
  const float4 *src = a.part + size_t(a.off[leaf] / chunk + leaf) * W + threadIdx.x;
  float4 f = make_float4(0, 0, 0, 0);
#pragma unroll 8
  for (int c = 0; c < n; c++)
    add(f, src[size_t(c) * W]);
  a.out[k] = a.mask[k] ? f : make_float4(0, 0, 0, 0);
}
__global__ __launch_bounds__(W) void own(Args a, float eps2) {
  __shared__ float4 tile[W];
  const int k = blockIdx.x * W + threadIdx.x;
  const float4 t = fetch(a, k);
  tile[threadIdx.x] = t;
  __syncthreads();
  float4 f = make_float4(0, 0, 0, 0);
#pragma unroll 32
  for (int j = 0; j < W; j++)
    pair(t, tile[j], eps2, f, j == threadIdx.x);
  a.out[k] = a.mask[k] ? f : make_float4(0, 0, 0, 0);
}
// Both go on the default stream. `part` holds entries / chunk + leaves + 1 leaves, and a thread takes 1 or 2 targets.
extern "C" int leaf_pairs(const Args *a, int leaves, int longest, int targets, int chunk, float eps2) {
  dim3 grid(leaves, (longest + chunk - 1) / chunk);
  if (targets == 1)
    pairs<1><<<grid, W>>>(*a, chunk, eps2);
  else
    pairs<2><<<grid, W / 2>>>(*a, chunk, eps2);
  gather<<<leaves, W>>>(*a, chunk);
  return cudaGetLastError();
}
extern "C" int leaf_self(const Args *a, int leaves, float eps2) {
  own<<<leaves, W>>>(*a, eps2);
  return cudaGetLastError();
}
