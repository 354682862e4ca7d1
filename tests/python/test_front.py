"""Source files that are too awkward to keep as files: oddly saved ones, damaged ones, and ones past a limit."""

import random
import re
import resource
import sys
import tempfile
import unittest
from pathlib import Path

from harness import EXAMPLES, kiln


def limit_memory():
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))


def on_source(source, *argv, name="test.tile"):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / name
        path.write_bytes(source if isinstance(source, bytes) else source.encode())
        return kiln(argv[0], name, *argv[1:], cwd=folder, preexec_fn=limit_memory)


def in_grid(statements, before=""):
    return f"{before}\nkernel k(x: f32[N], out y: f32[N]) {{ grid i in N {{ {statements} }} }}"


def chain(count, body):
    """Functions f0 to f`count`, each of which calls the one before as `body` says."""
    lines = (f"fn f{n + 1}(a) = {body.replace('@', f'f{n}')};" for n in range(count))
    return in_grid(f"y[i] = f{count}(x[i]);", "fn f0(a) = a;\n" + "\n".join(lines))


def unrolled(count, step="a * a + 1"):
    """A thousand times `count` copies of a step."""
    return in_grid("var a = f64(x[i]); " + f"scan t in 1000 unroll {{ a = {step}; }} " * count + "y[i] = a;")


def in_rows(statements):
    return f"kernel k(x: f32[M, N], out y: f32[M, N]) {{ grid i in M {{ var a = 0.0; {statements} y[i, 0] = a; }} }}"


class SavedFiles(unittest.TestCase):
    def test_every_way_of_saving_gives_the_same_ir(self):
        clean = (EXAMPLES / "segment_sum.tile").read_text()
        expected = on_source(clean, "emit", "--after", "front").stdout
        self.assertIn("dma", expected)
        for source in [
            "\ufeff" + clean,
            clean.replace("\n", "\r\n"),
            clean.replace("\n", "\r"),
            clean.replace("  ", "\t\t"),
            clean.rstrip(),
            clean.rstrip() + " // naïve 数",
        ]:
            self.assertEqual(on_source(source, "emit", "--after", "front").stdout, expected)

    def test_a_message_names_the_place_in_a_crlf_file_with_an_odd_path(self):
        process = on_source("\ufeffconst A = 1;\r\nconst B = C;\r\n", "check", name="é b.tile")
        self.assertIn("é b.tile:2:11: error: unknown name 'C'", process.stderr)

    def test_utf16_is_refused(self):
        process = on_source("const A = 1;".encode("utf-16"), "check")
        self.assertEqual((process.returncode, process.stderr.count("error:")), (1, 1))


class Limits(unittest.TestCase):
    def test_past_a_limit_there_is_one_refusal(self):
        deep = 100_000
        generics = ", ".join(f"G{n}: 1 | 2" for n in range(40))
        ten_generics = ", ".join(f"G{n}: 1 | 2" for n in range(10))
        sources = {
            "parentheses": in_grid(f"y[i] = {'(' * deep}1{')' * deep};"),
            "negations": in_grid(f"y[i] = {'-' * deep}1;"),
            "long sum": in_grid(f"y[i] = 1{' + x[i]' * deep};"),
            "blocks": in_grid("if i > 0 { " * deep + "}" * deep),
            "conditions": in_grid("if i > 0 { " * 300 + "}" * 300),
            "binders": in_grid("each " + ", ".join(f"j{n} in 2" for n in range(deep)) + " { }"),
            "breaks": in_grid("scan t in N { " + "if x[t] > 0 { break; } " * 10_000 + "}"),
            "call depth": chain(deep, "@(a)"),
            "call growth": chain(60, "@(a) + @(a)"),
            "tuple growth": in_grid("let t = (1, 1); " + "let t = (t, t); " * 60),
            "const depth": "".join(f"const C{n} = C{n + 1};" for n in range(deep)) + f"const C{deep} = 1;",
            "generics": f"kernel k<{generics}>() {{ }}",
            "kernels": "".join(f"kernel k{n}() {{ }}" for n in range(deep)),
            "file": "//" + " " * 2**24,
            "loops": in_grid("y[i] = sum(x[j] for j in N); " * 1025),
            "unrolling times generics": unrolled(10).replace("kernel k", f"kernel k<{ten_generics}>"),
            "nodes": "const A = (" + "1," * 2_100_000 + ");",
        }
        for name, source in sources.items():
            with self.subTest(name):
                process = on_source(source, "check")
                self.assertEqual((process.returncode, process.stderr.count("error:")), (1, 1), process.stderr[:500])
                self.assertRegex(process.stderr, r"the limit (is|of) \d")

    def test_limits_on_declarations_imports_and_ir_text(self):
        huge = " " * (2**24 + 1)
        with tempfile.TemporaryDirectory() as folder:
            for name in ("huge.tile", "huge.h"):
                Path(folder, name).write_text(huge)
            fields = "".join(f"int f{n}; " for n in range(257))
            Path(folder, "structs.h").write_text(
                f"struct Many {{ {fields}}}; struct Wide {{ _Alignas(1 << 21) int a; }};"
            )
            cases = [
                ("k.tile", in_grid("scratch s: f32[(1 << 28) + 1];"), "is 1073741824 bytes"),
                ("k.tile", in_grid("semaphore s[1025];"), "from 1 to 1024"),
                ("k.tile", 'import "huge.tile";', "limit of 16 MiB"),
                ("k.tile", 'import "huge.h" (A);', "limit of 16 MiB"),
                ("k.tile", 'import "structs.h" (Many);', "too many fields: the limit is 256"),
                ("k.tile", 'import "structs.h" (Wide);', "the limit is 1048576 bytes"),
                ("k.kir", huge, "limit of 16 MiB"),
                ("k.kir", "kernel k stage=loop {\n" + "if true {\n" * 100_000, "more than 1000 deep"),
            ]
            for name, source, message in cases:
                with self.subTest(source[:60]):
                    process = on_source(source, "check", "-I", folder, name=name)
                    self.assertEqual(process.returncode, 1)
                    self.assertIn(message, process.stderr)

    def test_limit_on_tuning_files(self):
        with tempfile.TemporaryDirectory() as folder:
            tuning = Path(folder, "huge.tuning")
            tuning.write_text(" " * (2**24 + 1))
            process = on_source(in_grid("y[i] = 1;"), "build", "--tuning", str(tuning), "-o", f"{folder}/k")
        self.assertEqual(process.returncode, 1)
        self.assertIn("limit of 16 MiB", process.stderr)

    def test_a_refusal_does_not_wait_for_smaller_kernels_to_be_lowered(self):
        scan = "scan t in N { a = a * x[i, t] + 1; y[i, t] = a; } "
        smaller = "".join(in_rows(scan * 20).replace("kernel k", f"kernel k{n}") for n in range(6))
        process = on_source(smaller + in_rows(scan * 100), "check", "--target=cuda")
        self.assertEqual(process.returncode, 1)
        self.assertIn("'k' grows too large", process.stderr)

    def test_growth_is_refused_before_the_passes_that_would_be_slow_on_it(self):
        sources = {
            "unrolling": (unrolled(1010), "unroll-scans"),
            "unrolling that only its copies would take past the limit": (unrolled(100), "unroll-scans"),
            "math functions": (unrolled(20, "pow(a, a)"), "lower-tiles"),
            "statements": (in_rows("".join(f"a += x[i, {n}]; " for n in range(25_000))), "hoist-requires"),
            "variants": (in_rows("each j in N { y[i, j] += x[i, j]; } " * 1000), "choose-variants"),
            "registers": (in_rows("scan t in N { a = a * x[i, t] + 1; y[i, t] = a; } " * 100), "lower-tiles"),
        }
        for name, (source, last_pass) in sources.items():
            with self.subTest(name):
                process = on_source(source, "check", "--target=cuda")
                self.assertEqual((process.returncode, process.stderr.count("error:")), (1, 1), process.stderr[:500])
                self.assertRegex(process.stderr, rf"in the pass '{last_pass}': the limit is \d")

    def test_large_programs_within_the_limits_pass(self):
        sources = {
            "long sum": in_grid(f"y[i] = 1{' + x[i]' * 1400};"),
            "statements": in_grid("var a = 0.0; " + "a += 1; " * 20_000 + "y[i] = a;"),
            "shadowing": in_grid("let exp = exp(1.0); " * 100_000),
            "call depth": chain(900, "@(a) + 1"),
        }
        for name, source in sources.items():
            with self.subTest(name):
                process = on_source(source, "emit", "--after", "front")
                self.assertEqual(process.returncode, 0, process.stderr[:500])

    def test_a_check_leaves_a_deep_nest_without_doubling_at_each_loop(self):
        binders = [f"j{n}" for n in range(40)]
        loops = ", ".join(f"{name} in N" for name in binders)
        process = on_source(in_grid(f"y[i] = sum(x[{' + '.join(binders)}] for {loops});"), "emit", "--target=interp")
        self.assertEqual(process.returncode, 0, process.stderr[:500])
        self.assertLess(process.stdout.count(" check "), 100)


class DamagedFiles(unittest.TestCase):
    def test_a_changed_token_gives_ir_or_a_message(self):
        generator = random.Random(1)
        paths = sorted(EXAMPLES.glob("*.tile"))
        for _ in range(150):
            text = re.sub(r"//.*", "", generator.choice(paths).read_text())
            tokens = re.findall(r"\w+|[-+<>=.:&|/*!]+|\S", text)
            tokens[generator.randrange(len(tokens))] = generator.choice([*tokens, "", "1.5", "true", "(1, 2)"])
            process = on_source(" ".join(tokens), "emit", "--after", "front")
            self.assertIn(process.returncode, (0, 1), " ".join(tokens))
            self.assertEqual("test.tile:1:" in process.stderr, process.returncode == 1, process.stderr)


if __name__ == "__main__":
    unittest.main()
