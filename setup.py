"""Compiles the ops when the package is built. The rest of its description is in pyproject.toml."""

import runpy
from importlib import metadata
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent
native = runpy.run_path(str(ROOT / "cc" / "build.py"))
tensorflow = native["TensorFlow"].installed()
# Requiring plain "tensorflow" would install it over a tensorflow-cpu.
flavour = metadata.packages_distributions()["tensorflow"][0]


class BuildWithOps(build_py):
    def run(self) -> None:
        super().run()
        native["build"](tensorflow, (ROOT if self.editable_mode else Path(self.build_lib)) / "tf_spline")


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    cmdclass={"build_py": BuildWithOps},
    distclass=BinaryDistribution,
    install_requires=[f"{flavour}=={tensorflow.version}.*", "keras>=3.16", "numpy", "nibabel"],
)
