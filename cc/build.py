"""Compiles the ops against the installed TensorFlow, with ninja. build.sh and setup.py both call it.

The sources and flags are in settings.bzl, which Bazel reads too.
"""

import json
import os
import platform
import re
import runpy
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

CC = Path(__file__).resolve().parent
ROOT = CC.parent
_ROOT_FROM_BUILD = Path("../..")  # With relative paths, a checkout that is moved or copied needs no rebuild.
SETTINGS = SimpleNamespace(**runpy.run_path(str(CC / "settings.bzl")))
INSTRUCTION_SETS = SETTINGS.X86_INSTRUCTION_SETS if platform.machine() == "x86_64" else {"baseline": []}
FIRST_INSTALL = [SETTINGS.DEFAULT_TENSORFLOW, SETTINGS.NUMPY]


def _probe(subject: str, *python_options: str) -> Any:
    command = [sys.executable, *python_options, str(CC / "probe.py"), subject]
    result = subprocess.run(command, stdout=subprocess.PIPE)
    if result.returncode:
        sys.exit(result.returncode)  # The probe has printed the reason.
    return json.loads(result.stdout)


@dataclass
class TensorFlow:
    distribution: str  # such as tensorflow or tensorflow_cpu
    version: str  # major and minor: a binary fits just one
    compile_flags: list[str]
    link_flags: list[str]

    @staticmethod
    def find() -> "TensorFlow | None":
        """The one in this interpreter's environment, even while pip's build isolation hides it."""
        # pip builds with the user's interpreter, and isolates it through variables that -E ignores.
        found = _probe("tensorflow") or _probe("tensorflow", "-E")
        return found and TensorFlow(**found)


@dataclass
class Cuda:
    nvcc: str
    description: str
    flags: list[str]  # choose the architectures
    defines: list[str]  # for the host's code
    library_folders: list[str]

    @staticmethod
    def find() -> "Cuda | None":
        found = _probe("cuda")
        return found and Cuda(**found)


def _sources(patterns: list[str]) -> list[Path]:
    return sorted(path for pattern in patterns for path in CC.glob(pattern))


def _keeping_ptx(nvcc: str) -> str:
    """Makes a compile command leave each architecture's PTX in a folder beside the object."""
    return (
        f"rm -rf $out.ptx && mkdir $out.ptx && {nvcc} --keep --keep-dir $out.ptx"
        " && find $out.ptx -type f ! -name '*.ptx' -delete"
    )


def _rules(tensorflow: TensorFlow, cuda: Cuda | None, library: Path) -> str:
    """The text of build.ninja."""
    from ninja.ninja_syntax import escape, escape_path

    compiler = os.environ.get("CXX", "g++")
    given = shlex.split(os.environ.get("CXXFLAGS", ""))
    headers = [re.sub("^-I", "-isystem", flag) for flag in tensorflow.compile_flags]
    glue = [compiler, *SETTINGS.HOST_FLAGS, *given, *headers]
    glue += [f"-D{define}" for define in cuda.defines] if cuda else []
    kernels = _sources(SETTINGS.KERNEL_SOURCES)

    groups = [("host", glue, _sources(SETTINGS.HOST_SOURCES))]
    for name, flags in INSTRUCTION_SETS.items():
        groups.append((name, [compiler, *SETTINGS.KERNEL_FLAGS, *given, *flags], kernels))
    # Nothing but our C functions is exported, so that the static CUDA runtime stays our own.
    exports = f"--version-script={CC / 'ops' / 'exports.lds'}"
    link = [compiler, "-shared", f"-Wl,{exports}"]
    if cuda:
        nvcc = [cuda.nvcc, "-ccbin", compiler, *cuda.flags]
        shared = sorted(set(kernels) - set(_sources(SETTINGS.CPU_ONLY_SOURCES)))
        groups.append(("cuda", [*nvcc, *SETTINGS.CUDA_FLAGS], shared + _sources(SETTINGS.CUDA_SOURCES)))
        link = [*nvcc, "-shared", "--cudart=static", "--no-device-link", f"-Xlinker={exports}"]

    lines, objects = [], []
    for name, command, sources in groups:
        command_line = escape(shlex.join([*command, f"-I{_ROOT_FROM_BUILD}"]))
        command_line += " -MD -MF $out.d -c $in -o $out"
        lines += [
            f"rule {name}",
            f"  command = {_keeping_ptx(command_line) if name == 'cuda' else command_line}",
        ]
        lines += ["  depfile = $out.d", "  deps = gcc", "  description = $out"]
        for source in sources:
            objects.append(f"{name}/{source.parent.name}/{source.stem}.o")
            relative = _ROOT_FROM_BUILD / source.relative_to(ROOT)
            lines.append(f"build {objects[-1]}: {name} {escape_path(str(relative))}")
    # Replaced atomically, so that a running program keeps the library it has loaded.
    command_line = f"{escape(shlex.join(link))} $in {escape(shlex.join(tensorflow.link_flags))} -o linked.so"
    lines += ["rule link", f"  command = {command_line} && mv linked.so $out", "  description = $out"]
    lines.append(f"build {escape_path(str(library))}: link {' '.join(objects)}")
    return "\n".join(lines) + "\n"


def build(tensorflow: TensorFlow | None, package: Path) -> Path:
    """Brings the library in the folder `package` up to date, and returns its path."""
    if tensorflow is None:
        sys.exit(
            f"The ops are compiled against TensorFlow, so first: pip install {shlex.join(FIRST_INSTALL)}"
        )
    import ninja

    cuda = Cuda.find()
    library = package.resolve() / "ops" / f"libtf_spline_ops.tf{tensorflow.version}.so"
    folder = ROOT / "build" / f"tf{tensorflow.version}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "build.ninja").write_text(_rules(tensorflow, cuda, library))
    jobs = len(os.sched_getaffinity(0))
    if subprocess.run([Path(ninja.BIN_DIR) / "ninja", f"-j{jobs}"], cwd=folder).returncode:
        sys.exit("The ops did not compile: see the errors above.")
    gpu = cuda.description if cuda else "no CUDA kernels (no usable nvcc)"
    print(f"Built for TensorFlow {tensorflow.version}: CPU kernels ({', '.join(INSTRUCTION_SETS)}); {gpu}.")
    if advice := _probe("advice"):
        print(advice, file=sys.stderr)
    return library


if __name__ == "__main__":
    build(TensorFlow.find(), ROOT / "tf_spline")
