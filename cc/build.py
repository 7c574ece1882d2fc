"""Compiles the ops against the installed TensorFlow, with ninja. build.sh and setup.py both come here.

In the kernel folders, a file's name says how often it is compiled: `*_cpu.cc` once per instruction set,
`*_gpu.cu` for CUDA, and any other `*.cc` for all of these targets.
"""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOST_FOLDERS = ("runtime", "ops")
KERNEL_FOLDERS = ("spline", "gaussian", "graph")

# Narrowest first: the linker keeps the first copy of an inline function, which every processor must run.
INSTRUCTION_SETS = {"baseline": ""}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS["avx2"] = "-mavx2 -mfma"
    INSTRUCTION_SETS["avx512"] = "-mavx2 -mfma -mavx512f -mavx512vl -mavx512dq -mavx512bw"

# A binary also runs on the later minor versions of its architecture; newer GPUs compile the last one's PTX.
CUDA_ARCHITECTURES = (80, 90)


@dataclass
class TensorFlow:
    version: str  # major and minor: a binary fits just one
    compile_flags: list[str]
    link_flags: list[str]

    @staticmethod
    def installed() -> "TensorFlow":
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
        import tensorflow as tf

        flags = [re.sub("^-I", "-isystem", flag) for flag in tf.sysconfig.get_compile_flags()]
        return TensorFlow(".".join(tf.__version__.split(".")[:2]), flags, tf.sysconfig.get_link_flags())


@dataclass
class Cuda:
    nvcc: str
    version: str

    @staticmethod
    def find() -> "Cuda | None":
        """The compiler that NVCC names, or else the one on PATH or in CUDA_HOME. An empty NVCC means none."""
        home = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
        nvcc = os.environ.get("NVCC", shutil.which("nvcc") or shutil.which(home / "bin" / "nvcc"))
        if not nvcc:
            return None
        banner = subprocess.run([nvcc, "--version"], capture_output=True, text=True, check=True).stdout
        version = re.findall(r"release (\d+\.\d+)", banner)[0]
        if version.split(".")[0] not in ("12", "13"):
            print(f"Leaving out the CUDA kernels: they need nvcc 12 or 13, and {nvcc} is {version}.")
            return None
        return Cuda(str(nvcc), version)

    @property
    def description(self) -> str:
        return f"CUDA {self.version} for {', '.join(f'sm_{a}' for a in CUDA_ARCHITECTURES)} and PTX"

    @property
    def flags(self) -> list[str]:
        binaries = [f"-gencode=arch=compute_{a},code=sm_{a}" for a in CUDA_ARCHITECTURES]
        return [*binaries, "-gencode=arch=compute_{0},code=compute_{0}".format(CUDA_ARCHITECTURES[-1])]


def _sources(folders: tuple[str, ...], suffix: str) -> list[Path]:
    return sorted(path for folder in folders for path in (ROOT / "cc" / folder).glob(f"*{suffix}"))


def _rules(tensorflow: TensorFlow, cuda: Cuda | None, library: Path) -> str:
    """The text of build.ninja."""
    from ninja.ninja_syntax import escape, escape_path

    compiler = os.environ.get("CXX", "g++")
    common = ["-std=c++17", "-DNDEBUG", f"-I{ROOT}"]
    host = ["-fPIC", "-fvisibility=hidden"]
    cxx = [compiler, *common, *host, "-Wall", "-Wno-psabi", *shlex.split(os.environ.get("CXXFLAGS", ""))]
    glue = [*cxx, "-O1", *tensorflow.compile_flags, *([f'-DTFS_CUDA="{cuda.description}"'] if cuda else [])]
    kernels = _sources(KERNEL_FOLDERS, ".cc")

    groups = [("host", glue, _sources(HOST_FOLDERS, ".cc"))]
    for name, flags in INSTRUCTION_SETS.items():
        groups.append((name, [*cxx, "-O3", "-fno-trapping-math", "-fno-math-errno", *flags.split()], kernels))
    # Nothing but our two C functions is exported, so that the static CUDA runtime stays our own.
    exports = f"--version-script={ROOT / 'cc' / 'ops' / 'exports.lds'}"
    link = [compiler, "-shared", f"-Wl,{exports}"]
    if cuda:
        nvcc = [cuda.nvcc, "-ccbin", compiler]
        language = ["-x", "cu", "-O3", "--extended-lambda", "--expt-relaxed-constexpr"]
        shared = [path for path in kernels if not path.stem.endswith("_cpu")]
        command = [*nvcc, *common, *language, *cuda.flags, f"-Xcompiler={','.join(host)}"]
        groups.append(("cuda", command, shared + _sources(KERNEL_FOLDERS, ".cu")))
        link = [*nvcc, "-shared", "--cudart=static", "--no-device-link", f"-Xlinker={exports}"]

    lines, objects = [], []
    for name, command, sources in groups:
        lines += [f"rule {name}", f"  command = {escape(shlex.join(command))} -MD -MF $out.d -c $in -o $out"]
        lines += ["  depfile = $out.d", "  deps = gcc", "  description = $out"]
        for source in sources:
            objects.append(f"{name}/{source.parent.name}/{source.stem}.o")
            lines.append(f"build {objects[-1]}: {name} {escape_path(str(source))}")
    # Renamed into place, so that a running program keeps the library it has loaded.
    command_line = f"{escape(shlex.join(link))} $in {escape(shlex.join(tensorflow.link_flags))} -o linked.so"
    lines += ["rule link", f"  command = {command_line} && mv linked.so $out", "  description = $out"]
    lines.append(f"build {escape_path(str(library))}: link {' '.join(objects)}")
    return "\n".join(lines) + "\n"


def build(tensorflow: TensorFlow, package: Path) -> Path:
    """Brings the library in the folder `package` up to date, and returns its path."""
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
    return library


if __name__ == "__main__":
    build(TensorFlow.installed(), ROOT / "tf_spline")
