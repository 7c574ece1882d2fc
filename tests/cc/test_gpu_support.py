"""Which GPUs and drivers a build supports, and what the ops do on the others, under a mock driver."""

import json
import runpy
import subprocess
import sys

import pytest
import tensorflow as tf

from tests.support.checks import ROOT, run_python
from tests.support.mock_gpu import MockDriver, compile_library
from tf_spline.ops import kernel_info

pytestmark = pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="needs TensorFlow's CUDA support")
needs_cuda = pytest.mark.skipif(kernel_info()["cuda"] == "not built", reason="needs the CUDA kernels")

GET_NVCC = runpy.run_path(str(ROOT / "cc" / "probe.py"))["GET_NVCC"]
MESSAGE = "tf_spline's ops will run on the CPU instead of the GPU."
NEWEST_DRIVER = (13, 9)
BUILDS = {
    "nvcc 12.9": ["-DTFS_CUDA=12090", "-DTFS_CUDA_ARCHITECTURES=70,75,80,90"],
    "nvcc 13.2": ["-DTFS_CUDA=13020", "-DTFS_CUDA_ARCHITECTURES=75,80,90"],
    "no nvcc": [],
}


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return MockDriver(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    """For each build, a library with only the compatibility check."""
    source, folder = ROOT / "cc" / "ops" / "gpu_support.cc", tmp_path_factory.mktemp("rules")
    return {
        name: compile_library(source, folder / f"{name}.so", f"-I{ROOT}", *defines)
        for name, defines in BUILDS.items()
    }


def run(*arguments, env):
    """What a fresh interpreter prints, and the ops' messages."""
    result = subprocess.run([sys.executable, *arguments], cwd=ROOT, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout, [line for line in result.stderr.splitlines() if line.startswith(MESSAGE)]


@pytest.mark.parametrize(
    ("build", "gpu", "version", "words"),
    [
        ("nvcc 12.9", 70, (12, 0), []),
        ("nvcc 12.9", 75, (12, 2), []),
        ("nvcc 12.9", 89, (13, 0), []),
        ("nvcc 12.9", 120, (12, 9), []),
        ("nvcc 13.2", 75, (13, 0), []),
        ("nvcc 13.2", 100, (13, 2), []),
        ("nvcc 12.9", 61, (12, 9), ["is sm_61", "need sm_70", "newer GPU"]),
        ("nvcc 12.9", 80, (11, 8), ["supports CUDA 11.8", "Update it to CUDA 12.0"]),
        ("nvcc 12.9", 120, (12, 8), ["supports CUDA 12.8", "PTX of CUDA 12.9", "Update the driver"]),
        ("nvcc 13.2", 100, (13, 0), ["supports CUDA 13.0", "PTX of CUDA 13.2", "Update the driver"]),
        ("nvcc 13.2", 70, (13, 0), ["is sm_70", "CUDA 13.2 for sm_75, sm_80, sm_90 and PTX", GET_NVCC]),
        ("nvcc 13.2", 80, (12, 4), ["supports CUDA 12.4", "driver to 580", GET_NVCC]),
        ("nvcc 13.2", 0, (0, 0), ["NVIDIA GPU"]),
        ("no nvcc", 80, (12, 4), ["without CUDA kernels", GET_NVCC]),
        ("no nvcc", 60, (12, 4), ["is sm_60", "newer GPU"]),
    ],
)
def test_a_problem_names_its_cause_and_remedy(driver, rules, build, gpu, version, words):
    script = f"""
import ctypes
driver, problem = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("{rules[build]}").tf_spline_gpu_problem
problem.restype = ctypes.c_char_p
print(problem({gpu}).decode(), end="")
"""
    problem = run_python("-c", script, env=driver.environment([gpu], version))
    assert bool(problem) == bool(words)
    assert all(word in problem for word in words), problem


def test_a_build_without_cuda_kernels_warns_once_if_the_program_sees_a_gpu(driver, rules):
    script = f"""
import ctypes, sys
warn = ctypes.CDLL("{rules["no nvcc"]}")._ZN9tf_spline3ops17WarnIfGpuIsUnusedEv
warn()
driver = ctypes.CDLL("libcuda.so.1")
warn()
if sys.argv[1] == "initialised":
    driver.cuInit(0)
warn(), warn()
"""
    env = driver.environment([80], NEWEST_DRIVER)
    _, [message] = run("-c", script, "initialised", env=env)
    assert GET_NVCC in message
    assert not run("-c", script, "initialised", env=env | {"CUDA_VISIBLE_DEVICES": ""})[1]
    assert not run("-c", script, "only loaded", env=env)[1]


def test_the_manual_gives_the_same_command():
    assert GET_NVCC in (ROOT / "docs" / "gpu.md").read_text()


def test_importing_leaves_the_gpus_to_the_program(driver):
    script = """
import os, numpy as np, tensorflow as tf, tf_spline

if os.fork() == 0:
    os._exit(len(tf.config.list_physical_devices("GPU")))
assert os.waitstatus_to_exitcode(os.wait()[1]) == 3

os.environ["CUDA_VISIBLE_DEVICES"] = "2,0"
gpus = tf.config.list_physical_devices("GPU")
tf.config.set_visible_devices(gpus[1], "GPU")
tf.config.experimental.set_memory_growth(gpus[1], True)
for _ in range(2):
    tf_spline.ops.gaussian_basis(np.ones((1, 5, 1), "float32"), 1.0, 1)
    tf_spline.ops.spline_basis(np.ones((1, 1), "float32"), 2)
"""
    _, [message] = run("-c", script, env=driver.environment([61, 80, 60], NEWEST_DRIVER))
    assert "sm_6" in message
    assert kernel_info()["cuda"] == "not built" or "sm_61" in message


@needs_cuda
def test_the_ops_run_on_the_cpu_for_only_the_gpu_that_cannot_run_them(driver):
    env = driver.environment([80, 60], NEWEST_DRIVER)
    _, [message] = run("-m", "pytest", "-s", "tests/support/mock_gpu/mixed_machine.py", env=env)
    assert "sm_60" in message


@needs_cuda
def test_info_says_whether_each_gpu_is_supported(driver):
    out, messages = run("-m", "keras_models", "info", env=driver.environment([75, 60], NEWEST_DRIVER))
    assert "sm_75, sm_80, sm_90 and PTX" in out and not messages
    assert "GPU:0          Mock 75 can run the CUDA kernels\n" in out
    assert "GPU:1          Mock 60 cannot run the CUDA kernels. The GPU is sm_60" in out


class Machine:
    """A home folder and a PATH, with fake compilers that only print their version."""

    def __init__(self, folder, driver):
        self.folder, self.driver = folder, driver

    def install(self, where, version):
        oldest = "sm_70" if version.startswith("12") else ""
        nvcc = self.folder / where / "bin" / "nvcc"
        nvcc.parent.mkdir(parents=True)
        nvcc.write_text(f"#!/bin/sh\necho release {version}, {oldest} sm_75 sm_80 sm_86 sm_90 sm_100\n")
        nvcc.chmod(0o755)

    def probe(self, subject, version, **variables):
        paths = {"HOME": self.folder, "PATH": self.folder / "path/bin", "CUDA_HOME": self.folder / "toolkit"}
        env = self.driver.environment([80], version)
        env.pop("NVCC", None)
        return json.loads(run_python("cc/probe.py", subject, env=env | paths | variables))


@pytest.fixture
def machine(tmp_path, driver):
    return Machine(tmp_path, driver)


def test_the_build_says_how_to_get_a_compiler_and_then_finds_it(machine):
    assert machine.probe("cuda", (12, 4)) is None
    assert GET_NVCC in machine.probe("advice", (12, 4))
    assert machine.probe("advice", (12, 4), NVCC="") is None
    assert machine.probe("advice", (0, 0)) is None

    machine.install("path", "13.0")
    assert machine.probe("cuda", (12, 4))["description"] == "CUDA 13.0 for sm_75, sm_80, sm_90 and PTX"
    assert "supports only CUDA 12" in machine.probe("advice", (12, 4))
    assert machine.probe("advice", (13, 0)) is None

    machine.install(".tf-spline/cuda", "12.9")
    for version in (12, 4), (13, 0):
        assert machine.probe("cuda", version)["defines"] == [flag[2:] for flag in BUILDS["nvcc 12.9"]]
        assert machine.probe("advice", version) is None


@pytest.mark.parametrize(
    ("on_path", "version", "chosen"),
    [
        ("13.0", (13, 0), "13.0"),
        ("13.0", (0, 0), "13.0"),
        ("13.0", (12, 4), "12.6"),
        ("11.8", (13, 0), "12.6"),
    ],
)
def test_the_build_prefers_a_compiler_that_suits_the_driver(machine, on_path, version, chosen):
    machine.install("path", on_path)
    machine.install("toolkit", "12.6")
    assert machine.probe("cuda", version)["description"].startswith(f"CUDA {chosen} ")
