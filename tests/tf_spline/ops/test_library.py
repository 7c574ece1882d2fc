"""Loading the compiled ops, and the kernels that this processor would not choose."""

import os

import pytest
import tensorflow as tf

from tests.support.checks import run_python
from tf_spline.ops import gaussian_basis, kernel_info, library, spline_conv

INSTRUCTION_SETS = ["baseline", "avx2", "avx512"]


def test_a_missing_library_names_the_remedy(tmp_path):
    with pytest.raises(ImportError, match=r"missing.*another folder.*pip install.*\./build\.sh"):
        library.find_library(tmp_path, "2.22.1")


def test_a_library_fits_one_minor_version(tmp_path):
    built = tmp_path / "libtf_spline_ops.tf2.21.so"
    built.touch()
    assert library.find_library(tmp_path, "2.21.3") == built
    with pytest.raises(
        ImportError,
        match=r"built for TensorFlow 2\.21, but TensorFlow 2\.22\.1 .*Install TensorFlow 2\.21, or",
    ):
        library.find_library(tmp_path, "2.22.1")


@pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="needs a GPU")
def test_the_ops_run_on_the_gpu_when_there_is_one():
    tf.config.set_soft_device_placement(False)
    try:
        with tf.device("GPU"):
            assert "GPU" in spline_conv(tf.ones((1, 1)), [[0, 0]], [[0.5]], tf.ones((2, 1, 1)), 2).device
            assert "GPU" in gaussian_basis(tf.ones((1, 5, 1)), 1, 1).device
    finally:
        tf.config.set_soft_device_placement(True)


@pytest.mark.parametrize("narrower", INSTRUCTION_SETS[: INSTRUCTION_SETS.index(kernel_info()["cpu"])])
def test_narrower_instruction_sets_agree_on_many_threads(narrower):
    settings = {"TF_SPLINE_ISA": narrower, "TF_NUM_INTRAOP_THREADS": "7", "CUDA_VISIBLE_DEVICES": ""}
    script = """
import pytest, sys, tf_spline
print(tf_spline.ops.kernel_info()["cpu"])
modules = "tests/tf_spline/ops/test_spline_conv.py", "tests/tf_spline/ops/test_gaussian_ops.py"
sys.exit(pytest.main(["-k", "random_cases and native or special_shapes", *modules]))
"""
    assert run_python("-c", script, env=os.environ | settings).split()[0] == narrower


def test_another_keras_backend_is_named():
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    with pytest.raises(AssertionError, match="needs Keras's TensorFlow backend, but the backend is jax"):
        run_python("-c", "import tf_spline", env=environment)
