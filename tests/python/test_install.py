"""An installed Kiln serves CMake, pkg-config and MPI programs."""

import os
import re
import shlex
import shutil
import unittest

import numpy as np
from consumer import Consumer
from harness import EXAMPLES


class Installed(Consumer):
    def setUp(self):
        super().setUp()
        self.prefix = self.install().rename(self.folder / "moved")
        self.environment = os.environ | {"PKG_CONFIG_PATH": str(self.prefix / "lib/pkgconfig")}

    def build_with_pkg_config(self, compiler, main, source, *options):
        self.succeed(self.prefix / "bin/kiln", "build", source, "-o", "gen/", *options)
        flags = shlex.split(self.succeed("pkg-config", "--cflags", "--libs", "kiln", env=self.environment))
        self.succeed(compiler, main, *self.folder.glob("gen/*.[co]"), "-Igen", *flags, "-o", "app")

    def test_find_package(self):
        self.check_cmake_project("find_package(Kiln 0.1 REQUIRED)", "-GNinja", f"-DCMAKE_PREFIX_PATH={self.prefix}")

    def test_pkg_config(self):
        self.build_with_pkg_config("cc", "main.c", "twice.tile", "-Iparts")
        self.assertEqual(self.succeed("./app"), "2 4\n")

    @unittest.skipUnless(shutil.which("mpicc") and shutil.which("mpirun"), "MPI is not installed")
    def test_two_ranks_give_the_field_of_one(self):
        self.build_with_pkg_config("mpicc", EXAMPLES / "nearfield_mpi.c", EXAMPLES / "nearfield.tile")
        fields = []
        for ranks in ("1", "2"):
            command = "mpirun", "--allow-run-as-root", "--oversubscribe", "-n", ranks, "./app", "field"
            report = self.succeed(*command, timeout=120)
            fields.append(np.fromfile(self.folder / "field", "f4").reshape(512, -1))
        self.assertTrue((fields[0][:, 3] < 0).all())
        np.testing.assert_allclose(fields[1], fields[0], rtol=1e-4, atol=1e-3)
        self.assertEqual(re.findall(r"(\d+)% of the work", report), ["50", "50"])
        self.assertNotIn("..256", report)


if __name__ == "__main__":
    unittest.main()
