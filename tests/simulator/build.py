"""Links the ordinary build's objects with the simulator, in place of the CUDA runtime."""

import fcntl
import os
import re
import runpy
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import ninja
from ninja.ninja_syntax import Writer, escape

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
ROOT_FROM_BUILD = Path("../../..")
NATIVE = runpy.run_path(str(ROOT / "cc" / "build.py"))

FLAGS = ["-std=c++20", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wno-psabi", f"-I{ROOT_FROM_BUILD}"]
# Integers wrap and floats round as on a GPU, and the loops over lanes are vectorised for this processor.
INTERPRETER_FLAGS = [
    *("-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
    *("-O2", "-fvect-cost-model=dynamic", "-march=native"),
]


@dataclass
class Simulator:
    folder: Path
    library: Path
    modules: dict[int, list[Path]]  # each architecture's PTX
    nvcc: str


def build():
    """Brings the ordinary library and the simulated one up to date."""
    tensorflow, cuda = NATIVE["TensorFlow"].find(), NATIVE["Cuda"].find()
    if not cuda:
        sys.exit("The simulator runs what nvcc compiles, but there is no usable nvcc.")
    (ROOT / "build").mkdir(exist_ok=True)
    with (ROOT / "build" / "simulator.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        real = NATIVE["build"](tensorflow, ROOT / "tf_spline")
        ordinary = ROOT / "build" / f"tf{tensorflow.version}"
        query = _ninja(ordinary, "-t", "query", real, stdout=subprocess.PIPE, text=True).stdout
        objects = re.findall(r"\S+\.o$", query, re.MULTILINE)  # in the order of the link
        folder = ordinary / "simulator"
        folder.mkdir(exist_ok=True)
        with (folder / "build.ninja").open("w") as file:
            _write_rules(Writer(file), tensorflow, cuda.nvcc, objects, real.name)
        _ninja(folder, f"-j{len(os.sched_getaffinity(0))}", stdout=sys.stderr)
    modules = {}
    for path in (path for name in objects for path in (ordinary / f"{name}.ptx").glob("*.ptx")):
        modules.setdefault(architecture_of(path), []).append(path)
    return Simulator(folder, folder / real.name, modules, cuda.nvcc)


def architecture_of(ptx):
    with ptx.open() as lines:
        return next(int(line.removeprefix(".target sm_")) for line in lines if line.startswith(".target"))


def _ninja(folder, *arguments, **options):
    result = subprocess.run([Path(ninja.BIN_DIR) / "ninja", *arguments], cwd=folder, **options)
    if result.returncode:
        sys.exit("The simulator did not build: see the errors above.")
    return result


def _write_rules(writer, tensorflow, nvcc, ordinary_objects, library):
    compiler = os.environ.get("CXX", "g++")

    def rule(name, command, rest, **options):
        writer.rule(name, f"{escape(shlex.join(command))} {rest}", description="$out", **options)

    def compiled(name, command, sources):
        rule(name, command, "-MD -MF $out.d -c $in -o $out", depfile="$out.d", deps="gcc")
        return [
            output
            for source in sources
            for output in writer.build(
                f"{source}.o", name, str(ROOT_FROM_BUILD / HERE.relative_to(ROOT) / source)
            )
        ]

    interpreter = sorted(path.relative_to(HERE) for path in HERE.glob("ptx/*.cc"))
    headers = [re.sub("^-I", "-isystem", flag) for flag in tensorflow.compile_flags if "-std=" not in flag]
    placement = compiled("tensorflow", [compiler, *FLAGS, "-DNDEBUG", "-w", *headers], ["host/placement.cc"])
    runtime = compiled(
        "interpreter", [compiler, *FLAGS, *INTERPRETER_FLAGS], [*interpreter, "host/kernels.cc"]
    )
    # nvcc only passes these on to the compiler, with the folder of CUDA's headers.
    with_headers = [nvcc, "-ccbin", compiler, "-std=c++20", f"-I{ROOT_FROM_BUILD}", "-Xcompiler=-fPIC"]
    runtime += compiled("cuda", with_headers, ["host/runtime.cc", "host/device.cc"])
    writer.rule("archive", "rm -f $out && ar rcs $out $in", description="$out")
    writer.build("libruntime.a", "archive", runtime)

    reused = [f"../{name}" for name in ordinary_objects if name != "host/ops/placement.o"]
    link = [compiler, "-shared", f"-Wl,--version-script={ROOT_FROM_BUILD}/cc/ops/exports.lds"]
    # Replaced atomically, so that a running program keeps the library it has loaded.
    rule("link", link, f"$in {escape(shlex.join(tensorflow.link_flags))} -o linked.so && mv linked.so $out")
    writer.build(library, "link", [*reused, *placement, "libruntime.a"])
    rule("redirect", [compiler, "-shared", "-fPIC", "-Wl,--as-needed"], "$in -o $out")
    writer.build(
        "redirect.so", "redirect", str(ROOT_FROM_BUILD / HERE.relative_to(ROOT) / "host/redirect.cc")
    )
    rule("direct", [compiler, "-shared"], "$in -o $out")
    writer.build(
        "direct.so", "direct", [*compiled("plain", [compiler, *FLAGS], ["host/direct.cc"]), "libruntime.a"]
    )
