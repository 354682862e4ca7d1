"""`dma`, against NumPy: every direction and element size, ragged and misaligned windows, faults and the examples."""

import unittest

import numpy as np
from harness import EXAMPLES, TARGETS, KilnError, kiln, run, to_bf16

MACHINES = [(target,) for target in TARGETS] + [(t, "--arch", "sm_80") for t in TARGETS if t in ("sim", "cuda")]
RNG = np.random.default_rng(5)


def ints(*values):
    return np.array(values, np.int32)


def noise(shape, dtype):
    return RNG.integers(0, 100, shape).astype(dtype)


class TransferTest(unittest.TestCase):
    def expect(self, program, expected, *flags, tolerance=0, **args):
        for machine in MACHINES:
            with self.subTest(machine=machine, flags=flags):
                found = run(program, *machine, *flags, **args)
                for name, array in expected.items():
                    np.testing.assert_allclose(found[name], array, rtol=tolerance, atol=tolerance)

    def test_runs_through_scratch_at_any_alignment(self):
        program = """kernel k<T: u8 | f16 | f32 | i64>(x: T[N], from: i32[B], to: i32[B], n: i32[B], inout y: T[P]) {
          grid b in B {
            scratch buf: T[320];
            semaphore s;
            dma x[from[b] +: n[b]] -> buf[0 +: n[b]] signal s;
            wait s;
            dma buf[0 +: n[b]] -> y[to[b] +: n[b]] signal s;
          }
        }"""
        starts, ends, sizes = (
            ints(0, 16, 3, 32, 9999, 48),
            ints(0, 320, 640, 961, -5, 1280),
            ints(320, 48, 64, 16, 0, 37),
        )
        for dtype in ("u1", "f2", "f4", "i8"):
            x, y = noise(400, dtype), noise(1400, dtype)
            expected = y.copy()
            for start, end, size in zip(starts, ends, sizes, strict=True):
                expected[end : end + size] = x[start : start + size]
            self.expect(program, {"y": expected}, x=x, to=ends, n=sizes, y=y, **{"from": starts})

    def test_windows_of_several_rows(self):
        program = """kernel k(x: f32[A, R, C], at: i32[B, 4], inout y: f32[B, 2, 40, 24]) {
          grid b in B {
            scratch buf: f32[2, 40, 16];
            let rows = at[b, 2];
            let columns = at[b, 3];
            dma x[1 +: 2, at[b, 0] +: rows, at[b, 1] +: columns] -> buf[:, 0 +: rows, 0 +: columns];
            each i in 2, r in rows, c in columns { buf[i, r, c] += 1; }
            dma buf[:, 0 +: rows, 0 +: columns] -> y[b, :, 0 +: rows, 4 +: columns];
          }
        }"""
        at = ints([0, 0, 40, 16], [3, 4, 7, 8], [1, 2, 5, 8], [2, 4, 3, 5], [2, 4, 0, 4], [2, 4, 3, 0])
        for width in (20, 21):
            x, y = noise((3, 45, width), "f4"), noise((len(at), 2, 40, 24), "f4")
            expected = y.copy()
            for b, (r, c, rows, columns) in enumerate(at):
                expected[b, :, :rows, 4 : 4 + columns] = x[1:, r : r + rows, c : c + columns] + 1
            self.expect(program, {"y": expected}, x=x, at=at, y=y)

    def test_rows_gathered_by_the_points_of_an_each(self):
        program = """kernel k(x: f32[R, 64], index: i32[B, 12], out y: f32[B, 64]) {
          grid b in B {
            scratch buf: f32[12, 64];
            semaphore s;
            each r in 12 { dma x[index[b, r]] -> buf[r] signal s; }
            each c in 64 { y[b, c] = sum(buf[r, c] for r in 12); }
          }
        }"""
        x, index = noise((30, 64), "f4"), RNG.integers(0, 30, (3, 12)).astype("i4")
        self.expect(program, {"y": x[index].sum(1)}, x=x, index=index)
        self.assertEqual(run(program, "sim", "--stats", x=x, index=index).stats["dma_bytes"], index.size * 256)

    def test_whole_rows_between_device_arrays(self):
        program = "kernel k(x: i16[R, C], at: i32[B], out y: i16[B, C]) { grid b in B { dma x[at[b]] -> y[b]; } }"
        x, at = noise((30, 24), "i2"), RNG.integers(0, 30, 70).astype("i4")
        self.expect(program, {"y": x[at]}, x=x, at=at)
        self.assertLess(run(program, "sim", "--stats", x=x, at=at).stats["global_read_bytes"], 2 * x[at].nbytes)
        with self.assertRaisesRegex(KilnError, "out of range"):
            run(program, "sim", x=x, at=ints(3, 30))

    def test_a_point_reads_back_what_it_sent(self):
        program = """kernel k(inout x: f32[B, 3, 64], out y: f32[B, 64]) {
          grid b in B {
            scan i in 2 {
              scratch buf: f32[64];
              each c in 64 { x[b, i, c] += 1; }
              dma x[b, i] -> buf;
              dma buf -> x[b, i + 1];
            }
            each c in 64 { y[b, c] = x[b, 2, 63 - c]; }
          }
        }"""
        x = noise((2, 3, 64), "f4")
        self.expect(program, {"y": x[:, 0, ::-1] + 2}, x=x)

    def test_long_runs_between_device_arrays(self):
        program = """kernel k(x: f32[N], at: i32[B, 3], inout y: f32[P]) {
          grid b in B { dma x[at[b, 0] +: at[b, 2]] -> y[at[b, 1] +: at[b, 2]]; }
        }"""
        at = ints([0, 20000, 30002], [5, 1, 9000], [8, 9004, 2048], [8, 12000, 2049], [1, 15000, 3], *[[-9, -9, 0]] * 4)
        x, y = noise(40000, "f4"), noise(51000, "f4")
        expected = y.copy()
        for start, end, size in at:
            expected[end : end + size] = x[start : start + size]
        self.expect(program, {"y": expected}, x=x, at=at, y=y)
        self.assertEqual(run(program, "sim", "--stats", x=x, at=at, y=y).stats["launches"], 3)

    def test_runs_shared_by_several_blocks(self):
        program = """kernel k(x: i64[N], at: i32[B, 3], inout y: i64[P]) {
          grid b in B { dma x[at[b, 0] +: at[b, 2]] -> y[at[b, 1] +: at[b, 2]]; }
        }"""
        x, y = np.arange(80000), noise(81000, "i8")
        short = [[2, 0, 1], [3, 2, 513], [4, 600, 1024], [6, 2000, 1025], [0, 0, 0], [8, 3100, 7000]]
        for at in (ints([3, 1, 70001]), ints(*short, [2, 10200, 70003])):
            expected = y.copy()
            for start, end, size in at:
                expected[end : end + size] = x[start : start + size]
            self.expect(program, {"y": expected}, x=x, at=at, y=y)

    def test_rows_of_a_window_shared_by_several_blocks(self):
        program = """kernel k(x: i64[R, C], n: i32[2], inout y: i64[P, Q]) {
          grid _ in 1 { dma x[1 +: n[0], 2 +: n[1]] -> y[2 +: n[0], 0 +: n[1]]; }
        }"""
        x, y = noise((200, 100), "i8"), noise((210, 90), "i8")
        for rows, columns in ((197, 88), (3, 7), (0, 5)):
            expected = y.copy()
            expected[2 : 2 + rows, :columns] = x[1 : 1 + rows, 2 : 2 + columns]
            self.expect(program, {"y": expected}, x=x, n=ints(rows, columns), y=y)

    def test_bad_slices_are_faults(self):
        program = """kernel k(x: f32[N], at: i32[3], out y: f32[64]) {
          grid _ in 1 {
            scratch buf: f32[64];
            semaphore s[2];
            dma x[aligned(at[0], 4) +: at[1]] -> buf[0 +: at[1]] signal s[at[2]];
            wait s[at[2]];
            dma buf[0 +: at[1]] -> y[0 +: at[1]];
          }
        }"""
        cases = [((80, 32, 0), "out of range"), ((0, 80, 0), "out of range"), ((0, -4, 0), "negative"),
                 ((2, 8, 0), "aligned"), ((0, 8, 2), "out of range")]  # fmt: skip
        for at, message in cases:
            for machine in MACHINES:
                with self.subTest(at=at, machine=machine), self.assertRaisesRegex(KilnError, f":[567]:.*{message}"):
                    run(program, *machine, x=noise(100, "f4"), at=ints(*at))

    def test_segment_sum_moves_each_byte_once_by_the_copy_engine(self):
        x, offset = noise((150, 128), "f4"), ints(0, 1, 1, 17, 50, 150)
        found = run(EXAMPLES / "segment_sum.tile", "sim", "--stats", x=x, offset=offset)
        np.testing.assert_array_equal(found["y"], [x[a:b].sum(0) for a, b in zip(offset, offset[1:], strict=False)])
        self.assertEqual(found.stats["dma_bytes"], x.nbytes + 512 * 5)
        for arch, instruction in (("sm_90a", "cp.async.bulk"), ("sm_80", "cp.async.cg")):
            self.assertIn(
                instruction, kiln("emit", EXAMPLES / "segment_sum.tile", "--as", "ptx", "--arch", arch).stdout
            )

    def test_copy_rows(self):
        x, y = noise((300, 128), "f4"), noise((300, 128), "f4")
        for count in (0, 3, 299):
            expected = np.concatenate([x[:count], y[count:]])
            self.expect(EXAMPLES / "copy_rows.tile", {"y": expected}, x=x, count=ints(count), y=y)

    def test_paged_decode(self):
        length, pages = ints(1, 16, 53), RNG.permutation(12).reshape(3, 4).astype("i4")
        q, keys, values = (to_bf16(RNG.normal(size=s)) for s in [(3, 2, 128), (12, 2, 16, 128), (12, 2, 16, 128)])
        expected = np.zeros(q.shape)
        for b, h in np.ndindex(3, 2):
            k, v = (cache[pages[b], h].reshape(-1, 128)[: length[b]].astype("f8") for cache in (keys, values))
            weights = np.exp(k @ q[b, h] / 128**0.5)
            expected[b, h] = weights @ v / weights.sum()
        args = {"q": q, "keys": keys, "values": values, "pages": pages, "length": length}
        self.expect(EXAMPLES / "paged_decode.tile", {"o": expected}, tolerance=1e-2, **args)

    def test_stages_fetch_a_reduction_ahead(self):
        program = """kernel k(x: f32[M, N], w: f32[N], out y: f32[M], out top: f32[M]) {
          grid i in M {
            y[i] = sum(x[i, j] * w[j] for j in N tile 64 stages 2);
            top[i] = max(x[i, j] for j in N);
          }
        }"""
        for length in (0, 64, 200, 333):
            x, w = noise((3, length), "f4"), noise(length, "f4")
            self.expect(program, {"y": x @ w, "top": x.max(1, initial=-np.inf)}, x=x, w=w)
        x = noise((3, 200), "f4")
        self.assertEqual(run(program, "sim", "--stats", x=x, w=x[0]).stats["dma_bytes"], x.nbytes)

    def test_stages_fetch_the_rows_of_a_scan_ahead(self):
        program = """kernel k(x: f32[B, T, 32], out y: f32[B, T]) {
          grid b in B {
            var last: f32 = 100;
            scan t in T stages 2 {
              let row = sum(x[b, t, c] for c in 32);
              y[b, t] = last - row;
              last = row;
            }
          }
        }"""
        for steps in (1, 135):
            x = noise((2, steps, 32), "f4")
            self.expect(program, {"y": -np.diff(x.sum(2), prepend=100)}, x=x)
        self.assertEqual(run(program, "sim", "--stats", x=x).stats["dma_bytes"], x.nbytes)

    def test_stages_fetch_a_fused_pass_ahead(self):
        program = """kernel k(x: f32[M, 300], out y: f32[M]) {
          grid i in M {
            let top = max(x[i, j] for j in 300 tile 64 stages 2);
            y[i] = top + log(sum(exp(x[i, j] - top) for j in 300));
          }
        }"""
        x = RNG.normal(0, 30, (3, 300)).astype("f4")
        x[1, :200] = -np.inf
        self.expect(program, {"y": np.logaddexp.reduce(x.astype("f8"), 1)}, tolerance=1e-5, x=x)
        self.assertEqual(run(program, "sim", "--stats", x=x).stats["dma_bytes"], x.nbytes)


if __name__ == "__main__":
    unittest.main()
