"""Describes, as JSON, the TensorFlow or the CUDA toolkit to build with, or prints null if there is none.

Usage: python cc/probe.py tensorflow | cuda | advice

Bazel and cc/build.py both run it. It is a separate program so that it can inspect another Python environment.
"""

import contextlib
import ctypes
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import traceback
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace
from typing import Any

SETTINGS = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("settings.bzl"))))

# NVIDIA's pip packages for CUDA 12 hold no nvcc. ops/gpu_support.cc prints the same command.
USER_TOOLKIT = "~/.tf-spline/cuda"
GET_NVCC = f"conda create -p {USER_TOOLKIT} -c conda-forge cuda-nvcc=12.9"


def tensorflow() -> dict[str, Any] | None:
    distributions = metadata.packages_distributions().get("tensorflow")
    if not distributions:
        return None
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        import tensorflow as tf
    except Exception:
        traceback.print_exc()
        sys.exit(f'The installed TensorFlow does not import. A usual remedy: pip install "{SETTINGS.NUMPY}"')

    major, minor = map(int, tf.__version__.split(".")[:2])
    if (major, minor) < SETTINGS.OLDEST_TENSORFLOW:
        oldest = "{}.{}".format(*SETTINGS.OLDEST_TENSORFLOW)
        sys.exit(f"tf-spline needs TensorFlow {oldest} or newer, but {tf.__version__} is installed.")
    version = f"{major}.{minor}"
    # If one flavour was installed over another, both are still listed.
    distribution = max(distributions, key=lambda name: metadata.version(name).startswith(f"{version}."))
    return {
        "distribution": distribution,
        "version": version,
        "compile_flags": tf.sysconfig.get_compile_flags(),
        "link_flags": tf.sysconfig.get_link_flags(),
    }


def _driver_version() -> int:
    """The major CUDA version that this machine's driver supports, or 0 if it has none."""
    version = ctypes.c_int()
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


def _run_nvcc(nvcc: str, *arguments: str) -> str:
    return subprocess.check_output([nvcc, *arguments], stderr=subprocess.STDOUT, text=True)


def _compilers() -> dict[str, tuple[int, int]]:
    """The usable compilers and their versions, in order of preference. An empty NVCC means none."""
    if name := os.environ.get("NVCC"):
        paths = [shutil.which(name) or sys.exit(f"NVCC is {name!r}, but there is no such program.")]
    elif name is None:
        home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
        user = os.path.expanduser(USER_TOOLKIT)  # noqa: PTH111 (pathlib raises for a user without a home)
        names = [f"{user}/bin/nvcc", "nvcc", f"{home}/bin/nvcc"]
        paths = [path for path in map(shutil.which, names) if path]
    else:
        paths = []
    compilers = {}
    for path in dict.fromkeys(paths):
        major, minor = map(int, re.findall(r"release (\d+)\.(\d+)", _run_nvcc(path, "--version"))[0])
        if major in (12, 13):
            compilers[str(Path(path).absolute())] = major, minor
        else:
            print(f"The CUDA kernels need nvcc 12 or 13, but {path} is {major}.{minor}.", file=sys.stderr)
    return compilers


def cuda() -> dict[str, Any] | None:
    """The first compiler whose code this machine's driver runs, or else the first."""
    compilers, driver = _compilers(), _driver_version()
    if not compilers:
        return None
    nvcc = min(compilers, key=lambda path: compilers[path][0] > driver)
    major, minor = compilers[nvcc]
    known = _run_nvcc(nvcc, "--list-gpu-code").split()
    numbers = [number for number in SETTINGS.CUDA_ARCHITECTURES if f"sm_{number}" in known]
    return {
        "nvcc": nvcc,
        "description": f"CUDA {major}.{minor} for {', '.join(f'sm_{number}' for number in numbers)} and PTX",
        "flags": [
            *(f"-gencode=arch=compute_{number},code=sm_{number}" for number in numbers),
            f"-gencode=arch=compute_{numbers[-1]},code=compute_{numbers[-1]}",
            "-Wno-deprecated-gpu-targets",
        ],
        "defines": [
            f"TFS_CUDA={1000 * major + 10 * minor}",
            f"TFS_CUDA_ARCHITECTURES={','.join(map(str, numbers))}",
        ],
        "library_folders": re.findall(r'-L"?([^"\s]+)', _run_nvcc(nvcc, "--dryrun", "unread.o")),
    }


def advice() -> str | None:
    """What a user must do so that this machine's GPU runs the ops."""
    majors, driver = [major for major, _ in _compilers().values()], _driver_version()
    if not driver or os.environ.get("NVCC") == "" or any(major <= driver for major in majors):
        return None
    if driver < 12:
        return f"This machine's GPU driver supports only CUDA {driver}. Update it to 525 or newer."
    cause = f"its driver supports only CUDA {driver}" if majors else "there is no nvcc 12 or 13"
    return f"The ops will not use this machine's GPU, since {cause}. Run this, and build again:\n  {GET_NVCC}"


if __name__ == "__main__":
    print(json.dumps({"tensorflow": tensorflow, "cuda": cuda, "advice": advice}[sys.argv[1]]()))
