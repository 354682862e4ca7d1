"""The Python package on PyTorch's tensors: on the GPU if there is one."""

import sys
import unittest

from package import EXAMPLES, KERNELS, framework, kiln, start_python

torch = framework("torch")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
same = torch.testing.assert_close


class Tensors(unittest.TestCase):
    def setUp(self):
        self.lib = kiln.compile(KERNELS)
        self.x = torch.arange(15.0, device=DEVICE).reshape(3, 5)


class Eager(Tensors):
    def test_types_and_views(self):
        for x in (self.x, self.x.cpu(), self.x.bfloat16(), self.x[1:], self.x[:0]):
            same(self.lib.scale(x, 2), 2 * x)
        total = torch.ones(3, device=DEVICE)
        same(self.lib.bump(self.x[:, 1], total), torch.ones_like(total))
        same(total, 1 + self.x[:, 1])

    def test_refusals_name_the_parameter(self):
        lib, x = self.lib, self.x
        for call, message in [
            (lambda: lib.scale(x.half(), 1), "'x' has f16 elements"),
            (lambda: lib.scale(x.T, 1), "'x' is not contiguous"),
            (lambda: lib.scale(x.to_sparse(), 1), "'x' has no plain memory"),
            (lambda: lib.scale(x, x[0, 0]), "'a' is a scalar"),
            (lambda: lib.scale(x, 1, y=x.cpu().numpy()), "'y' is a numpy.ndarray"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(kiln.ArgumentError, message):
                call()

    def test_a_missing_gradient_is_an_error_and_not_zero(self):
        y = self.lib.scale(self.x.requires_grad_(), 2)
        same(y, 2 * self.x)
        self.assertRaisesRegex(RuntimeError, "kiln", (y + self.x).sum().backward)

    def test_autograd_notices_a_write_to_a_saved_tensor(self):
        loss = (torch.ones_like(self.x, requires_grad=True) * self.x).sum()
        self.lib.scale(self.x.clone(), 2, y=self.x)
        self.assertRaisesRegex(RuntimeError, "modified by an inplace operation", loss.backward)
        with torch.inference_mode():
            same(self.lib.scale(self.x, 1, y=torch.empty_like(self.x)), self.x)

    def test_a_fault_shows_its_line(self):
        with self.assertRaisesRegex(kiln.Fault, r"x\[at\[i\]\]"):
            self.lib.gather(self.x[0], torch.tensor([5], dtype=torch.int32, device=DEVICE))
            kiln.synchronize()
        kiln.synchronize()


class Compiled(Tensors):
    def test_no_graph_break(self):
        def step(x, total, a):
            y = self.lib.scale(x + 1, a, T=x.dtype)
            before = self.lib.bump(y[:, 0], total)
            gap, _ = self.lib.gaps(y[0], SIGNED=False)
            return y * 2, before + total, gap

        compiled = torch.compile(step, fullgraph=True)
        for a in (2.0, 3.0):
            totals = torch.ones(2, 3, device=DEVICE)
            same(compiled(self.x, totals[0], a), step(self.x, totals[1], a))
            same(totals[0], totals[1])

    def test_sizes_stay_symbolic(self):
        graphs = []
        compiled = torch.compile(
            lambda x: self.lib.scale(x, x.shape[0]),
            backend=lambda graph, _: graphs.append(graph) or graph,
            fullgraph=True,
            dynamic=True,
        )
        for rows in (2, 3, 4):
            same(compiled(torch.ones(rows, 7, device=DEVICE)), torch.full((rows, 7), float(rows), device=DEVICE))
        self.assertEqual(len(graphs), 1)

    def test_the_first_call_may_be_the_compiled_one(self):
        script = f"""if 1:
            import kiln
            lib = kiln.compile({KERNELS!r})
            import torch
            print(torch.compile(lambda x: lib.scale(x, 2), backend="eager", fullgraph=True)(torch.ones(1, 1)).item())"""
        self.assertEqual(start_python(script).communicate()[0], "2.0\n")


@unittest.skipUnless(DEVICE == "cuda", "there is no GPU")
class Streams(Tensors):
    def test_a_call_follows_the_current_stream(self):
        self.lib.scale(self.x, 1)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(50_000_000)
            same(self.lib.scale(self.x + 1, 2), 2 * self.x + 2)

    def test_another_device_is_refused(self):
        self.assertRaisesRegex(kiln.ArgumentError, "'y' is on the CPU", self.lib.scale, self.x, 1, y=self.x.cpu())

    def test_a_graph_with_workspace_and_a_fault(self):
        x, at = self.x[0], torch.zeros(1, dtype=torch.int32, device=DEVICE)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = self.lib.reverse(x)
            self.lib.gather(x, at)
        for _ in range(2):
            x += 1
            graph.replay()
            same(y, 2 * x.flip(0))
        at += 5
        graph.replay()
        self.assertRaises(kiln.Fault, kiln.synchronize)

    def test_the_next_call_reports_a_fault(self):
        self.lib.gather(self.x[0], torch.tensor([5], dtype=torch.int32, device=DEVICE))
        torch.cuda.synchronize()
        self.assertRaises(kiln.Fault, self.lib.scale, self.x, 1)
        same(self.lib.scale(self.x, 1), self.x)


class Autograd(unittest.TestCase):
    def test_two_derivatives_of_attention(self):
        sys.path.append(str(EXAMPLES))
        from attention_autograd import compare

        for causal in (False, True):
            for name, error in compare(DEVICE, causal).items():
                with self.subTest(name, causal=causal):
                    self.assertLess(error, 0.02)


if __name__ == "__main__":
    unittest.main()
