import contextlib
import os
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.simulator import build
from tests.support.processes import new_collective_keys
from tf_spline.check.compare import tf32_allowed
from tf_spline.ops import mode

# The references are exact, so a GPU must not round to TF32 unless a test asks for it.
tf.config.experimental.enable_tensor_float_32_execution(False)
for gpu in tf.config.list_physical_devices("GPU"):
    tf.config.experimental.set_memory_growth(gpu, True)  # tests start further processes
# For the replicas of tests/tf_spline/distribute/test_distribute.py. All else runs on the first.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


def pytest_addoption(parser):
    parser.addoption("--op-cases", type=int, default=3400, help="how many random calls test_raw_ops.py makes")
    parser.addoption("--op-seed", type=int, default=0, help="which ones")
    parser.addoption("--steps", type=int, default=50, help="how long test_memory.py trains")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["native", "portable"])
def form(request):
    """Runs a test once on the native ops, and once on their portable forms."""
    with mode.portable_forms() if request.param == "portable" else contextlib.nullcontext():
        yield request.param


@pytest.fixture
def tf32():
    with tf32_allowed(True):
        yield


@pytest.fixture(autouse=True)
def _seed_keras():
    keras.utils.set_random_seed(0)


@pytest.fixture(autouse=True)
def _new_collective_keys():
    new_collective_keys()


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("TF_SPLINE_DATA"):
        pytest.skip("TF_SPLINE_DATA names no folder of real data")
    return Path(os.environ["TF_SPLINE_DATA"])


@pytest.fixture(scope="session")
def simulator():
    if not build.NATIVE["Cuda"].find():
        pytest.skip("there is no nvcc")
    return build.build()
