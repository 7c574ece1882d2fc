"""Describes, as JSON, the TensorFlow or the CUDA toolkit to build with, or prints null if there is none.

Usage: python cc/probe.py tensorflow | cuda

Bazel and cc/build.py both ask here. It is a program so that it can answer for another Python environment.
"""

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


def cuda() -> dict[str, Any] | None:
    """The compiler that NVCC names, or else the one on PATH or in CUDA_HOME. An empty NVCC means none."""
    home = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    name = os.environ.get("NVCC", shutil.which("nvcc") or shutil.which(home / "bin" / "nvcc"))
    if not name:
        return None
    nvcc = shutil.which(name) or sys.exit(f"NVCC is {name!r}, but there is no such program.")

    def ask(*arguments: str) -> str:
        return subprocess.check_output([nvcc, *arguments], stderr=subprocess.STDOUT, text=True)

    version = re.findall(r"release (\d+\.\d+)", ask("--version"))[0]
    if version.split(".")[0] not in ("12", "13"):
        print(f"The CUDA kernels need nvcc 12 or 13, but {nvcc} is {version}.", file=sys.stderr)
        return None
    architectures = ", ".join(f"sm_{number}" for number in SETTINGS.CUDA_ARCHITECTURES)
    return {
        "nvcc": str(Path(nvcc).absolute()),
        "description": f"CUDA {version} for {architectures} and PTX",
        "library_folders": re.findall(r'-L"?([^"\s]+)', ask("--dryrun", "unread.o")),
    }


if __name__ == "__main__":
    print(json.dumps({"tensorflow": tensorflow, "cuda": cuda}[sys.argv[1]]()))
