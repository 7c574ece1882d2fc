"""Run by test_gpu_support.py under the mock driver, where the CUDA kernels serve GPU:0 but not GPU:1."""

import inspect
import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests.support.raw_ops.draws import OPS, Draw
from tf_spline.ops.library import native

GRID = {"kernel_size": [4], "is_open_spline": [True], "degree": 1}


@pytest.fixture(autouse=True)
def _hard_placement():
    tf.config.set_soft_device_placement(False)


def outcome(device, function, **call):
    """The results, or the message of a refusal."""
    with tf.device(device):
        try:
            results = tf.nest.flatten(function(**call))
        except tf.errors.InvalidArgumentError as error:
            return error.message.partition("}} ")[2]
    numbers = [result for result in results if result.dtype != tf.variant]
    assert all(result.device.endswith(device) for result in numbers)
    return [(result.dtype, result.shape, result.numpy().tobytes()) for result in numbers]


@pytest.mark.parametrize("name", OPS)
def test_every_op_gives_the_cpus_bits(name):
    op = getattr(native, name)

    def planned(**call):
        if "plan" in inspect.signature(op).parameters:
            grid = {key: call[key] for key in GRID}
            call["plan"] = native.tf_spline_plan(call["edges"], call["pseudo"], **grid)
        return op(**call)

    for seed in range(10):
        call = OPS[name][0](Draw(np.random.default_rng(seed)))
        assert outcome("GPU:1", planned, **call) == outcome("CPU:0", planned, **call)


@pytest.fixture
def graph(rng):
    return {"edges": rng.integers(5, size=(9, 2)), "pseudo": rng.random((9, 1))}


def test_a_traced_training_step_gives_the_cpus_bits(rng, graph):
    @tf.function
    def step(x, weight, out_grad, edges, pseudo):
        with tf.GradientTape() as tape:
            tape.watch([x, weight])
            plan = native.tf_spline_plan(edges, pseudo, **GRID)
            out = native.tf_spline_conv(x, weight, edges, pseudo, 5, plan, aggregation="mean", **GRID).out
        return out, tape.gradient(out, [x, weight], out_grad)

    call = graph | {"x": rng.random((5, 3)), "weight": rng.random((4, 3, 2)), "out_grad": rng.random((5, 2))}
    results = outcome("GPU:1", step, **call)
    assert len(results) == 3 and results == outcome("CPU:0", step, **call)


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function], ids=["eager", "traced"])
def test_a_plan_crosses_devices_and_functions(rng, graph, wrap):
    make = wrap(lambda: native.tf_spline_plan(**graph, **GRID))
    call = graph | {"x": rng.random((5, 3)), "weight": rng.random((4, 3, 2)), "num_targets": 5}
    use = wrap(
        lambda plan: native.tf_spline_conv(**call, plan=tf.identity(plan), aggregation="sum", **GRID).out
    )
    results = []
    for maker, user in itertools.product(["CPU:0", "GPU:1"], repeat=2):
        with tf.device(maker):
            plan = make()
        results.append(outcome(user, use, plan=plan))
    assert isinstance(results[0], list) and results == [results[0]] * 4


def test_bad_input_is_refused_as_on_the_cpu(graph):
    call = graph | GRID | {"edges": -1 - graph["edges"]}
    refusal = outcome("GPU:1", native.tf_spline_plan, **call)
    assert "edge" in refusal and refusal == outcome("CPU:0", native.tf_spline_plan, **call)


def test_the_other_gpu_gets_the_cuda_kernels(graph):
    with pytest.raises(tf.errors.InternalError, match="CUDA: "):  # The mock cannot launch them.
        outcome("GPU:0", native.tf_spline_basis, pseudo=graph["pseudo"], **GRID)
