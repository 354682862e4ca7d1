"""Projects outside the checkout that use Kiln as its users do."""

import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

from command import KILN

BUILD = KILN.parents[1]

TWICE = """import "factor.tile";
kernel twice(x: f32[N], out y: f32[N]) { grid i in N { y[i] = FACTOR * x[i] + OFFSET; } }
const OFFSET = 0;
"""

# It is both C and C++.
MAIN = r"""#include "twice.h"
#include <stdio.h>
int main(void) {
    kiln_stream *stream;
    float x[] = {1, 2}, y[2];
    if (kiln_open(KILN_CPU, 0, &stream) || launch_twice(stream, x, y, 2) || kiln_sync(stream))
        return puts(kiln_error(stream)), 1;
    printf("%g %g\n", y[0], y[1]);
    kiln_close(stream);
}
"""

TARGETS = """
add_executable(app main.c)
kiln_add_kernels(app twice.tile INCLUDE_DIRS parts)
target_link_libraries(app m)

add_library(kernels STATIC)
kiln_add_kernels(kernels twice.tile INCLUDE_DIRS parts DEVICES cpu DEFINES OFFSET=10 SHARED_RUNTIME)
add_executable(app_cxx main.cpp)
target_compile_options(app_cxx PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(app_cxx PRIVATE kernels)
"""


class Consumer(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="kiln user ")))
        self.write({"twice.tile": TWICE, "parts/factor.tile": "const FACTOR = 2;", "main.c": MAIN, "main.cpp": MAIN})

    def write(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(text, encoding="utf-8")

    def succeed(self, *command: str | Path, **options: Any) -> str:
        """Runs a command in the project's folder, and returns its output."""
        process = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False, **options)
        self.assertEqual(process.returncode, 0, f"{command}\n{process.stdout}{process.stderr}")
        return str(process.stdout)

    def install(self) -> Path:
        if not (BUILD / "cmake_install.cmake").exists():
            self.skipTest("kiln is not in its build folder")
        self.succeed("cmake", "--install", BUILD, "--prefix", self.folder / "prefix")
        return self.folder / "prefix"

    def check_cmake_project(self, finding_kiln: str, *options: str) -> None:
        start = "cmake_minimum_required(VERSION 3.20)\nproject(App C CXX)\n"
        self.write({"CMakeLists.txt": start + finding_kiln + TARGETS})
        self.succeed("cmake", "-S", ".", "-B", "build", *options)
        for factor, printed in ((2, ["2 4\n", "12 14\n"]), (3, ["3 6\n", "13 16\n"])):
            self.write({"parts/factor.tile": f"const FACTOR = {factor};"})
            self.succeed("cmake", "--build", "build")
            self.assertEqual([self.succeed(f"build/{app}") for app in ("app", "app_cxx")], printed)
        self.assertNotIn("Building", self.succeed("cmake", "--build", "build"))
