"""Compiles the ops when the package is built. The rest of its description is in pyproject.toml."""

import runpy
import sysconfig
import tempfile
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent
LIBRARIES = ["keras>=3.16", "nibabel>=5.2", "etils[epy]>=1.13", "tqdm>=4.66"]
native = runpy.run_path(str(ROOT / "cc" / "build.py"))
settings, tensorflow = native["SETTINGS"], native["TensorFlow"].find()

# The library uses no Python ABI, so a wheel's tag names only the platform.
wheel = {"plat_name": sysconfig.get_platform()}
if tensorflow:
    # Requiring plain "tensorflow" would install it over a tensorflow-cpu.
    requirement = f"{tensorflow.distribution}=={tensorflow.version}.*"
    wheel["build_number"] = f"{tensorflow.version}_{tensorflow.distribution.replace('-', '_')}"
else:
    # pip learns this through setup_requires, installs it for the build, and runs this file again.
    requirement = settings.DEFAULT_TENSORFLOW


class BuildWithOps(build_py):
    def run(self) -> None:
        super().run()
        native["build"](tensorflow, (ROOT if self.editable_mode else Path(self.build_lib)) / "tf_spline")


# setuptools packs all that its build folder holds, which would include a library for another TensorFlow.
with tempfile.TemporaryDirectory() as fresh:
    setup(
        cmdclass={"build_py": BuildWithOps},
        options={"build": {"build_base": fresh}, "bdist_wheel": wheel},
        setup_requires=[] if tensorflow else native["FIRST_INSTALL"],
        install_requires=[requirement, f"{settings.NUMPY},>=2", *LIBRARIES],
    )
