"""The Python package under test: the installed one, or else the one that was built beside the `kiln` command."""

import importlib.util
import os
import subprocess
import sys
import unittest
from types import ModuleType

from command import KILN, ROOT

if not importlib.util.find_spec("kiln"):
    sys.path.append(str(KILN.parents[1] / "python"))
try:
    import kiln
except ImportError:
    raise unittest.SkipTest("the Python package was not built") from None

EXAMPLES = ROOT / "examples"

KERNELS = """
kernel scale<T: f32 | f64 | bf16>(x: T[M, N], a: f32, out y: T[M, N]) {
  grid i in M, j in N { y[i, j] = a * x[i, j]; }
}
kernel bump(x: strided f32[N], inout total: f32[N], out before: f32[N]) {
  grid i in N { before[i] = total[i]; total[i] += x[i]; }
}
kernel gaps<SIGNED: false | true>(edge: f32[L + 1], out gap: f32[L], out rises: bool[L]) {
  grid i in L { let d = edge[i + 1] - edge[i]; gap[i] = SIGNED ? d : abs(d); rises[i] = d > 0; }
}
kernel gather(x: f32[N], at: i32[M], out y: f32[M]) {
  grid i in M { y[i] = x[at[i]]; }
}
kernel count_up<T: i32 | i64>(first: u64, out y: T[N]) {
  require N < 100;
  grid i in N { y[i] = first + u64(i); }
}
kernel reverse(x: f32[N], out y: f32[N]) {
  scratch kept: f32[N];
  grid i in N { kept[i] = 2 * x[i]; }
  grid i in N { y[i] = kept[N - 1 - i] + kept[i] - 2 * x[i]; }
}
"""


def framework(name: str) -> ModuleType:
    """Imports it, or skips the module that asks."""
    if not importlib.util.find_spec(name):
        raise unittest.SkipTest(f"{name} is not installed")
    return importlib.import_module(name)


def start_python(script: str, **environment: str) -> subprocess.Popen[str]:
    """A new interpreter that finds the same package."""
    environment = os.environ | {"PYTHONPATH": os.path.dirname(os.path.dirname(kiln.__file__))} | environment
    return subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, text=True)
