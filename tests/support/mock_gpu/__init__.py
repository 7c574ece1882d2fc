"""A mock of NVIDIA's driver, under which TensorFlow makes GPU devices that hold tensors but run nothing."""

import os
import subprocess
from pathlib import Path

import tensorflow as tf

# TensorFlow makes no GPU devices unless it can open all of these.
LIBRARIES = "cudart.so.12 cublas.so.12 cublasLt.so.12 cufft.so.11 cusolver.so.11 cusparse.so.12 cudnn.so.9"


def compile_library(source, library, *flags):
    command = [os.environ.get("CXX", "g++"), "-std=c++17", "-shared", "-fPIC", *flags, source, "-o", library]
    subprocess.run(command, check=True)
    return library


class MockDriver:
    def __init__(self, folder):
        headers = Path(tf.sysconfig.get_include()) / "third_party/gpus/cuda/include"
        source, name = Path(__file__).with_name("driver.cc"), "libcuda.so.1"
        self.library = compile_library(source, folder / name, f"-I{headers}", f"-Wl,-soname,{name}")
        for other in *LIBRARIES.split(), "nvidia-ml.so.1":
            (folder / f"lib{other}").symlink_to(name)

    def environment(self, gpus, version):
        """For a machine with GPUs such as [75, 80], and a driver for a CUDA version such as (12, 2)."""
        hidden = ("CUDA_VISIBLE_DEVICES", "LD_AUDIT")  # LD_AUDIT would bring in the simulator.
        return {name: value for name, value in os.environ.items() if name not in hidden} | {
            "LD_LIBRARY_PATH": str(self.library.parent),
            "MOCK_GPUS": ",".join(map(str, gpus)),
            "MOCK_DRIVER": str(1000 * version[0] + 10 * version[1]),
        }
