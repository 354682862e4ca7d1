"""The variants that only large launches get: which launch gets which, and each one's results when it is forced."""

import re
import tempfile
import unittest
from functools import partial
from pathlib import Path

import numpy as np
from harness import EXAMPLES, ROOT, kiln, run, to_bf16
from products import GPU_TARGETS, ProductTest
from test_attention import AttentionTest, scores_of, softmax

MATMUL = EXAMPLES / "matmul.tile"
FORMS = ROOT / "bench/kernels/products.tile"
CROSS = ROOT / "bench/kernels/cross_attention.tile"
ONCE = ("--disable", "pack-factors")
HOPPERS = [(target,) for target in GPU_TARGETS]


class ForcingTest(ProductTest):
    def edited(self, source, after, edit, *flags):
        """A file of the program's IR after a pass, as `edit` changes it."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        if isinstance(source, str):
            (folder / "source.tile").write_text(source, encoding="utf-8")
            source = folder / "source.tile"
        text = kiln("emit", source, "--as", "ir", "--after", after, "--disable", "split-reductions", *flags).stdout
        self.assertNotEqual(edit(text), text)
        (folder / "forced.kir").write_text(edit(text), encoding="utf-8")
        return folder / "forced.kir"

    def with_tiles(self, source, tiles, *flags):
        """Every launch takes the first variant whose description matches, whatever its sizes."""

        def choose(found):
            return f"if {'true' if re.search(tiles, found[2]) else 'false'}{found[1]}"

        def edit(text):
            self.assertRegex(text, tiles)
            return re.sub(r'if %\d+( \{\n *grid .*text="(tensor cores.*)")', choose, text)

        return self.edited(source, "choose-variants", edit, "--disable", "pack-factors", *flags)

    def packed(self, source, *flags, branch=0):
        def edit(text):
            conditions = re.findall(r"if %\d+ \{(?=\n(?: *%\d+: .*\n)* *%packed[.\d]*:)", text)
            for n, condition in enumerate(conditions):
                text = text.replace(condition, f"if {str(n == branch).lower()} {{")
            return text

        return self.edited(source, "pack-factors", edit, *flags)


class Choice(ProductTest):
    def plan(self, source, *flags, **sizes):
        return kiln("explain", source, *flags, *(f"{name}={value}" for name, value in sizes.items())).stdout

    def test_tiles_shrink_until_they_fill_the_device(self):
        for n, tiles in (
            (4096, "i 128, j 256.*pairs of blocks"),
            (3072, "i 128, j 192"),
            (1408, "i 128, j 128"),
            (1024, "i 64, j 128"),
            (512, "i 64, j 64"),
        ):
            text = self.plan(MATMUL, T="bf16", M=n, N=n, K=1024)
            self.assertRegex(text, tiles)
            self.assertRegex(text, "workspace +0 bytes")

    def test_a_wide_tile_wins_a_near_tie(self):
        self.assertIn("i 128, j 256", self.plan(MATMUL, T="bf16", M=8192, N=8192, K=8192))

    def test_threads_that_convert_a_factor_take_small_tiles(self):
        self.assertIn("i 64, j 64", self.plan(FORMS, "--kernel", "quantised_nt", M=128, N=8192, K=8192))

    def test_only_a_large_misaligned_product_is_packed(self):
        self.assertRegex(self.plan(MATMUL, T="bf16", M=999, N=999, K=999), "(?s)tensor maps.*launches +3")
        self.assertRegex(self.plan(MATMUL, T="bf16", M=8192, N=3, K=1024), "(?s)tensor maps.*launches +2")
        self.assertRegex(self.plan(MATMUL, T="bf16", M=99, N=99, K=99), "workspace +0 bytes")

    def test_a_usual_width_takes_one_pass_though_it_is_a_dimension(self):
        for width, tiles in ((64, "tiles of i 192, d 64, j 128 in"), (72, "tiles of i 128, j 128, d 64")):
            self.assertIn(tiles, self.plan(CROSS, T="bf16", CAUSAL="false", H=64, S=4096, L=4096, D=width))

    def test_groups_of_rows_fill_the_device(self):
        text = self.plan(FORMS, "--kernel", "grouped", E=4, M=1024, N=4096, K=512)
        self.assertRegex(text, r"tensor maps.*\n +blocks +132")


class Sizes(ForcingTest):
    def test_each_size_of_a_product(self):
        a, b = self.normal(270, 136), self.normal(136, 264)
        for tiles in ("j 256.*pairs", "j 192", "j 128"):
            program = self.with_tiles(MATMUL, tiles, "-D", "T=bf16")
            self.check(program, {"a": a, "b": b}, {"c": a.astype("f8") @ b}, devices=HOPPERS)

    def test_a_pair_goes_round_its_ring_and_keeps_padding_out(self):
        source = """kernel p(a: bf16[M, K], b: bf16[N, K], n: i64, out c: f32[M, N]) {
          grid i in M, j in N { c[i, j] = sum(a[i, k] * b[j, k] for k in n); } }"""
        a, b = self.normal(140, 392), self.normal(136, 392)
        expected = {"c": a[:, :333].astype("f8") @ b[:, :333].T}
        a[:, 333:] = b[:, 333:] = np.nan
        self.check(self.with_tiles(source, "pairs"), {"a": a, "b": b, "n": 333}, expected, 1e-6, HOPPERS)

    def test_the_simulator_knows_when_a_partner_may_not_be_running(self):
        program = self.with_tiles(MATMUL, "pairs", "-D", "T=bf16")
        for barrier, message in ((" phase=.*", "may not have started"), ("", "may already have ended")):
            broken = self.edited(program, "lower-tiles", partial(re.sub, f" *barrier scope=cluster{barrier}\n", ""))
            with self.assertRaisesRegex(AssertionError, message):
                run(broken, "sim", a=self.normal(8, 8), b=self.normal(8, 8))


class AttentionSizes(ForcingTest, AttentionTest):
    def test_two_and_three_warpgroups(self):
        for rows, causal in ((192, "false"), (192, "true"), (128, "true")):
            program = self.with_tiles(
                EXAMPLES / "attention.tile", f"of i {rows}", "-D", "D=64", "-D", f"CAUSAL={causal}"
            )
            self.check(program, *self.forward((1, 267, 64), causal == "true")[:2], devices=HOPPERS)

    def test_a_width_that_is_a_dimension(self):
        for width in (64, 24):
            args, expected, _ = self.forward((1, 37, width), True)
            self.check(CROSS, args | {"T": "bf16"}, {"o": expected["o"]}, devices=[("cpu",), *HOPPERS])

    def test_keys_are_split_for_few_queries(self):
        q, (k, v) = self.normal(1, 9, 32), self.normal(2, 1, 2100, 32)
        args = {"q": q, "k": k, "v": v, "scale": 0.25, "T": "bf16", "CAUSAL": False, "D": 32}
        found = run(CROSS, "sim", "--stats", "-D", "D=32", **args)
        np.testing.assert_allclose(found["o"], softmax(scores_of(q, k, 0.25))[0] @ v, atol=2e-3)
        self.assertEqual(found.stats["launches"], 2)
        self.assertGreater(found.stats["mma_flops"], 0)


class Rounds(ProductTest):
    def test_uneven_tiles_are_each_taken_once(self):
        """More than two rounds of them, in columns of odd height."""
        source = """kernel p(a: bf16[M, M], b: bf16[B, M, 16], inout c: f32[B, M, 16]) {
          grid n in B, i in M tile 64, d in 16 { c[n, i, d] += sum(a[i, j] * b[n, j, d] for j in min(i + 1, 9)); } }"""
        a, b = self.normal(130, 130), self.normal(95, 130, 16)
        args = {"a": a, "b": b, "c": np.zeros_like(b)}
        self.check(source, args, {"c": np.tril(a)[:, :9].astype("f8") @ b[:, :9]}, 1e-6, HOPPERS)


class Packing(ForcingTest):
    def test_misaligned_factors(self):
        for branch, k in enumerate((72, 71)):
            a, b = self.normal(37, k), self.normal(k, 45)
            program = self.packed(MATMUL, "-D", "T=bf16", branch=branch)
            self.check(program, {"a": a, "b": b}, {"c": a.astype("f8") @ b}, devices=HOPPERS, flags=ONCE)

    def test_gathered_and_computed_factors_of_a_batch(self):
        program = self.packed("""
          kernel p(a: bf16[R, K], row: i32[B, M], w: i8[K, N], s: f32[N], n: i64, out c: f32[B, M, N]) {
            grid t in B, i in M, j in N { c[t, i, j] = sum(a[row[t, i], k] * bf16(w[k, j] / s[j]) for k in n); } }""")
        a, row, s = self.normal(30, 88), self.rng.integers(0, 30, (2, 45), dtype="i4"), 2.0 ** np.arange(40, dtype="f4")
        w = self.rng.integers(-128, 128, (88, 40), dtype="i1")
        expected = {"c": a[row, :77].astype("f8") @ to_bf16(w / s)[:77]}
        a[:, 77:] = np.nan
        args = {"a": a, "row": row, "w": w, "s": s, "n": 77}
        self.check(program, args, expected, 1e-6, HOPPERS)
        row[1, 7] = 30
        with self.assertRaisesRegex(AssertionError, "index out of range"):
            run(program, "sim", **args)

    def test_bytes_that_the_unit_cannot_transpose(self):
        program = self.packed("""kernel p(a: i8[M, K], b: i8[K, N], out c: i32[M, N]) {
          grid i in M, j in N { c[i, j] = sum(a[i, k] * b[k, j] for k in K); } }""")
        a, b = (self.rng.integers(-128, 128, shape, dtype="i1") for shape in ((70, 144), (144, 50)))
        self.check(program, {"a": a, "b": b}, {"c": a.astype("i8") @ b}, 0, HOPPERS)


if __name__ == "__main__":
    unittest.main()
