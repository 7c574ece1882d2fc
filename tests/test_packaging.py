"""What setup.py asks for and packs, with stand-ins for TensorFlow and the compiler."""

import os
import shutil
import subprocess
import sysconfig
import tarfile
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

import tf_spline
from tests.support.checks import ROOT

ninja = pytest.importorskip("ninja")

TENSORFLOW = """
__version__ = {!r}
class sysconfig:
    get_compile_flags = get_link_flags = list
"""
COMPILER = '#!/bin/sh\nfor last; do :; done\necho fresh >"$last"\n'
# As in pip: the user's interpreter, with a folder of build tools in place of its own packages.
ISOLATION = "import site, sys\nsys.path[:] = [p for p in sys.path if p not in site.getsitepackages()]"


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


class User:
    """An empty environment and a copy of the source, whose build hooks run in isolation."""

    def __init__(self, folder):
        self.folder, self.source, self.tools = folder, folder / "source", folder / "tools"
        venv.create(folder, symlinks=True)
        self.packages = next(folder.glob("lib/*/site-packages"))
        shutil.copytree(ROOT, self.source, ignore=self._unneeded)
        write(folder / "compiler", COMPILER)
        write(self.tools / "sitecustomize.py", ISOLATION)
        (folder / "bin" / "ninja").symlink_to(Path(ninja.BIN_DIR) / "ninja")
        for tool in map(metadata.distribution, ("setuptools", "ninja")):
            for name in {file.parts[0] for file in tool.files} - {".."}:
                (self.tools / name).symlink_to(tool.locate_file(name))

    @staticmethod
    def _unneeded(folder, names):
        if Path(folder) != ROOT:
            return shutil.ignore_patterns("__pycache__", "*.so")(folder, names)
        return [name for name in names if (ROOT / name).is_dir() and name not in ("cc", "tf_spline")]

    def install(self, distribution, version, into=None):
        into = into or self.packages
        write(into / "tensorflow" / "__init__.py", TENSORFLOW.format(version))
        record = into / f"{distribution}-{version}.dist-info"
        write(record / "METADATA", f"Name: {distribution}\nVersion: {version}\n")
        write(record / "top_level.txt", "tensorflow")

    def call(self, hook):
        """The last line that a hook of the build backend prints: its result, or its error."""
        command = [
            self.folder / "bin" / "python",
            "-c",
            f"from setuptools.build_meta import *; print({hook})",
        ]
        settings = {"PYTHONPATH": str(self.tools), "CXX": str(self.folder / "compiler"), "NVCC": ""}
        result = subprocess.run(
            command, cwd=self.source, env=os.environ | settings, capture_output=True, text=True
        )
        return (result.stderr if result.returncode else result.stdout).splitlines()[-1]

    def wheel(self):
        name = self.call("build_wheel('dist')")
        with zipfile.ZipFile(self.source / "dist" / name) as archive:
            return name, {member: archive.read(member).decode() for member in archive.namelist()}


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


def tensorflow_pins(files):
    lines = files[f"tf_spline-{tf_spline.__version__}.dist-info/METADATA"].splitlines()
    return [line.split()[1] for line in lines if line.startswith("Requires-Dist: tensorflow")]


def test_a_wheel_fits_the_users_tensorflow_and_holds_nothing_stale(user):
    user.install("tensorflow", "2.22.1")  # its files are gone, but it is still listed
    user.install("tensorflow_cpu", "2.21.3")
    for stale in "2.21", "2.22":
        for folder in user.source, user.source / "build" / "lib":
            write(folder / "tf_spline" / "ops" / f"libtf_spline_ops.tf{stale}.so", "stale")
    assert user.call("get_requires_for_build_wheel()") == "[]"

    name, files = user.wheel()
    platform = sysconfig.get_platform().replace("-", "_")
    assert name == f"tf_spline-{tf_spline.__version__}-2.21_tensorflow_cpu-py3-none-{platform}.whl"
    assert tensorflow_pins(files) == ["tensorflow_cpu==2.21.*"]
    libraries = {member: text for member, text in files.items() if member.endswith(".so")}
    assert libraries == {"tf_spline/ops/libtf_spline_ops.tf2.21.so": "fresh\n"}


def test_without_tensorflow_the_build_asks_for_one_and_pins_it(user):
    assert user.call("get_requires_for_build_wheel()") == "['tensorflow==2.22.*', 'numpy<2.6']"
    assert "first: pip install" in user.call("build_wheel('dist')")
    user.install("tensorflow", "2.22.1", into=user.tools)
    assert tensorflow_pins(user.wheel()[1]) == ["tensorflow==2.22.*"]


def test_an_old_or_broken_tensorflow_is_refused_and_not_replaced(user):
    user.install("tensorflow", "2.9.3")
    assert "2.21 or newer, but 2.9.3 is installed" in user.call("get_requires_for_build_wheel()")
    write(user.packages / "tensorflow" / "__init__.py", "raise AttributeError")
    assert "TensorFlow does not import" in user.call("get_requires_for_build_wheel()")


def test_the_source_package_holds_all_that_is_compiled_and_pins_nothing(user):
    user.install("tensorflow_cpu", "2.21.3")
    sources = {str(path.relative_to(user.source)) for path in user.source.glob("cc/**/*.*")}
    with tarfile.open(user.source / "dist" / user.call("build_sdist('dist')")) as archive:
        members = {member.name.partition("/")[2]: member for member in archive}
        assert sources | {"MODULE.bazel", "build.sh"} <= members.keys()
        assert b"Dynamic: requires-dist" in archive.extractfile(members["PKG-INFO"]).read()
