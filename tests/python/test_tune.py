"""`kiln tune`, the files that it saves, and the figures of `kiln bench`."""

import re
import tempfile
import unittest
from pathlib import Path

from harness import kiln

SOURCE = """kernel rows<T: f32 | f64>(x: T[M, N], out y: T[M]) {
  grid i in M {
    y[i] = sum(x[i, j] for j in N);
  }
}
"""


class Tune(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.home = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        (cls.home / "rows.tile").write_text(SOURCE)
        cls.first = cls.tune("T=f32", "--seconds", "1.5")
        cls.saved = (cls.home / "rows.tuning").read_text()

    @classmethod
    def tune(cls, *words):
        return kiln("tune", "rows.tile", "M=4", "N=64", "--target", "cpu", *words, cwd=cls.home)

    def file(self, text):
        (self.home / "edited.tuning").write_bytes(text.encode())
        return "edited.tuning"

    def pinned(self, words, target="cpu"):
        return re.sub(r"(?m)^set.*", f"set {words}", self.saved).replace("target cpu", f"target {target}")

    def emit(self, *words, source="rows.tile"):
        return kiln("emit", source, "--after", "front", *words, cwd=self.home)

    def test_the_choice_is_reported_and_saved(self):
        self.assertEqual(self.first.returncode, 0, self.first.stderr)
        self.assertNotIn("rejected", self.first.stdout)
        words, chosen, default = re.search(
            r"chose (.*): (\S+) us, against the default's (\S+)", self.first.stdout
        ).groups()
        self.assertLessEqual(float(chosen), float(default))
        self.assertRegex(self.saved, r"^kiln-tuning 1\n\nkernel rows T=f32\ntarget cpu\n")
        self.assertIn(f"set {words}\n".replace(" the default", ""), self.saved)

    def test_other_entries_are_kept(self):
        path = self.file(self.saved)
        for tile in (16, 32):
            self.assertEqual(self.tune("T=f64", "--seconds=1e-9", "--set", f"j.tile={tile}", "-o", path).returncode, 0)
        text = (self.home / path).read_text()
        self.assertTrue(text.startswith(self.saved.removesuffix("end\n")))
        self.assertEqual(re.findall(r"kernel rows T=f64\n.*\n.*\n.*\nset (.*)", text), ["j.tile=32"])

    def test_words_act_as_set_does_on_their_own_function_and_target(self):
        tuning = ["--tuning", self.file("\ufeff" + self.pinned("j.tile=32 j.chunk=0").replace("\n", "\r\n"))]
        sets = ["--set", "j.tile=32", "--set", "j.chunk=0"]
        for flags, like in [
            (["--target=cpu", "-DT=f32"], sets),
            (["--target=cpu", "-DT=f32", "--set", "j.tile=8"], sets[2:]),
            (["--target=cpu", "-DT=f64"], []),
            (["--target=cuda", "-DT=f32"], []),
        ]:
            with self.subTest(flags):
                tuned = self.emit(*flags, *tuning)
                self.assertEqual((tuned.stdout, tuned.stderr), (self.emit(*flags, *like).stdout, ""))

    def test_build_and_run_apply_it(self):
        def built(*words):
            flags = ["-DT=f32", "-DN=4096", "-DM=64", "--target=cuda", "--arch=sm_80"]
            self.assertEqual(kiln("build", "rows.tile", *flags, *words, cwd=self.home).returncode, 0)
            return (self.home / "rows.c").read_text()

        tuning = self.file(self.pinned("j.chunk=2", "sm_80"))
        self.assertEqual(built("--tuning", tuning), built("--set", "j.chunk=2"))
        self.assertNotEqual(built("--tuning", tuning), built())
        run = kiln("run", "rows.tile", "x=[[1,2,3,4,5]]", "--stats", "--arch=sm_80", "--tuning", tuning, cwd=self.home)
        self.assertRegex(run.stdout, r'y = \[15.0\]\n.*"launches": 2')

    def test_a_stale_file_warns_and_is_ignored(self):
        (self.home / "changed.tile").write_text(SOURCE.replace("sum", "max"))
        process = self.emit("--target=cpu", "--tuning", self.file(self.pinned("j.tile=32")), source="changed.tile")
        self.assertEqual(process.returncode, 0)
        self.assertRegex(process.stderr, "warning: .*stale")
        self.assertNotIn("tile=32", process.stdout)

    def test_a_damaged_file_is_an_error_and_is_left_alone(self):
        for text, message in [
            ("", "damaged"),
            (self.saved[:-4], "damaged"),
            (self.saved[:50], "damaged"),
            (self.saved + "\0", "damaged"),
            (self.pinned("j.tile=3"), "power of two"),
            (self.pinned("", "sm_1"), "no such target"),
            (self.saved.replace("tuning 1", "tuning 2"), "has version 2"),
        ]:
            with self.subTest(text):
                for process in (self.emit("--tuning", self.file(text)), self.tune("-o", "edited.tuning")):
                    self.assertEqual(process.returncode, 1)
                    self.assertIn(message, process.stderr)
                self.assertEqual((self.home / "edited.tuning").read_text(), text)

    def test_a_place_that_cannot_be_written_is_found_before_the_search(self):
        process = self.tune("-o", "rows.tile/rows.tuning")
        self.assertEqual((process.returncode, process.stdout), (1, ""))
        self.assertIn("cannot write", process.stderr)

    def test_bench_counts_operations_and_measures_ceilings(self):
        (self.home / "product.tile").write_text(
            "kernel product(a: f32[M, K], b: f32[K, N], out c: f32[M, N]) {"
            "  grid i in M, j in N { c[i, j] = sum(a[i, k] * b[k, j] for k in K); } }"
        )
        process = kiln("bench", "product.tile", "M=3", "N=5", "K=7", "--target=cpu", cwd=self.home)
        self.assertIn(f"({2 * 3 * 5 * 7} operations)", process.stdout)
        self.assertEqual(process.stdout.count("% of the ceiling"), 2)


if __name__ == "__main__":
    unittest.main()
