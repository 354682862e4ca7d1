/* The near field as a plain OpenMP loop: the peer of examples/nearfield.tile on a CPU. */
#include <math.h>
#include <stddef.h>

/* Adds one leaf's field at a target, leaving out the source `skip`. */
static void add_leaf(const float *target, const float *leaf, int count, int skip, float eps2, float *field) {
    float x = 0, y = 0, z = 0, p = 0;
    for (int s = 0; s < count; s++) {
        const float *source = leaf + (4 * (ptrdiff_t)s);
        float dx = source[0] - target[0], dy = source[1] - target[1], dz = source[2] - target[2];
        float inverse = 1 / sqrtf(dx * dx + dy * dy + dz * dz + eps2);
        float potential = s == skip ? 0 : source[3] * inverse, strength = potential * inverse * inverse;
        x += strength * dx;
        y += strength * dy;
        z += strength * dz;
        p -= potential;
    }
    field[0] += x;
    field[1] += y;
    field[2] += z;
    field[3] += p;
}

/* `field` starts as zeros. */
void nearfield(const float *body, const int *count, const int *row, const int *neighbour, float eps2, float *field,
               int leaves, int width) {
    ptrdiff_t stride = 4 * (ptrdiff_t)width;
#pragma omp parallel for schedule(dynamic)
    for (int leaf = 0; leaf < leaves; leaf++)
        for (int t = 0; t < count[leaf]; t++) {
            ptrdiff_t at = leaf * stride + 4 * (ptrdiff_t)t;
            add_leaf(body + at, body + leaf * stride, count[leaf], t, eps2, field + at);
            for (int e = row[leaf]; e < row[leaf + 1]; e++)
                add_leaf(body + at, body + neighbour[e] * stride, count[neighbour[e]], -1, eps2, field + at);
        }
}
