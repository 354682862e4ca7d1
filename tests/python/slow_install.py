"""Each way to get Kiln gives one that runs a kernel. Most of them build it from the last commit, and pip needs PyPI."""

import os
import sys
import unittest

from command import ROOT
from consumer import BUILD, Consumer

CALL = "import kiln, numpy; print(kiln.load('twice.tile', include_dirs=['parts']).twice(numpy.ones(1, 'f4')))"


class Sources(Consumer):
    def setUp(self):
        super().setUp()
        self.commit = self.succeed("git", "-C", ROOT, "rev-parse", "HEAD").strip()
        self.environment = os.environ | {"KILN_CACHE_DIR": str(self.folder / "cache")}

    def pip(self, *words):
        if not (self.folder / "venv").exists():
            self.succeed(sys.executable, "-m", "venv", "venv")
        self.succeed("venv/bin/python", "-m", "pip", *words)

    def check_package(self):
        self.assertEqual(self.succeed("venv/bin/python", "-c", CALL, env=self.environment), "[2.]\n")
        command = "venv/bin/kiln", "run", "twice.tile", "-Iparts", "x=[1]"
        self.assertEqual(self.succeed(*command, env=self.environment), "y = [2.0]\n")

    def test_wheel(self):
        self.pip("wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
        (wheel,) = self.folder.glob("dist/kiln-*-cp311-abi3-*.whl")
        self.pip("install", wheel)
        self.check_package()

    def test_pip_from_git(self):
        self.pip("install", f"git+{ROOT.as_uri()}@{self.commit}")
        self.check_package()

    def test_fetch_content(self):
        declaration = f"FetchContent_Declare(Kiln GIT_REPOSITORY {ROOT.as_uri()} GIT_TAG {self.commit})"
        self.check_cmake_project(f"include(FetchContent)\n{declaration}\nFetchContent_MakeAvailable(Kiln)", "-GNinja")

    def test_debian_package(self):
        self.succeed("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", self.folder / "packages")
        (package,) = self.folder.glob("packages/kiln_*.deb")
        self.assertNotIn("llvm", self.succeed("dpkg-deb", "--field", package, "Depends"))
        self.succeed("dpkg-deb", "--extract", package, "root")
        self.check_cmake_project("find_package(Kiln REQUIRED)", f"-DCMAKE_PREFIX_PATH={self.folder}/root/usr")


if __name__ == "__main__":
    unittest.main()
