"""Runs a case on a device, and compares its outputs and gradients with the CPU kernels' in float64."""

import math
import multiprocessing
import os
import timeit
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_spline.check.cases import Case, cases, features

Results = dict[str, np.ndarray]


class Precision(NamedTuple):
    dtype: tf.DType
    tolerance: float  # Relative to the largest magnitude in a result.
    tf32: bool = False


PRECISIONS = {
    "float64": Precision(tf.float64, 1e-10),
    "float32": Precision(tf.float32, 1e-4),
    "TF32": Precision(tf.float32, 4e-3, tf32=True),
    "float16": Precision(tf.float16, 4e-3),
    "bfloat16": Precision(tf.bfloat16, 3e-2),
}


def references() -> dict[str, Results]:
    """Computed in a process that sees no GPU, so that they are independent of the CUDA kernels."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, os.putenv, ("CUDA_VISIBLE_DEVICES", "")) as pool:
        return pool.submit(_all_in_float64).result()


def _all_in_float64() -> dict[str, Results]:
    return {name: run(case, PRECISIONS["float64"]) for name, case in cases().items()}


def run(case: Case, precision: Precision) -> Results:
    """The outputs, and the gradients of a fixed projection of them, on the current device."""
    with tf32_allowed(precision.tf32):
        results = _outputs_and_gradients(case, _tensors(case, precision.dtype))
    return {name: tensor.numpy().astype(np.float64) for name, tensor in results.items()}


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest error over the largest magnitude. It is infinite for a NaN or a wrong shape."""
    if actual.shape != expected.shape or not np.isfinite(actual).all():
        return math.inf
    return np.abs(actual - expected).max() / np.abs(expected).max()


def milliseconds(case: Case) -> float:
    """The best time of the forward and backward pass in float32, as a graph."""
    tensors = _tensors(case, tf.float32)
    step = tf.function(lambda tensors: _outputs_and_gradients(case, tensors), autograph=False)

    def finished_step() -> None:
        step(tensors)
        tf.test.experimental.sync_devices()

    return 1e3 * min(timeit.repeat(finished_step, number=1, repeat=4))


@contextmanager
def tf32_allowed(enabled: bool) -> Iterator[None]:
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(enabled)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


def _tensors(case: Case, dtype: tf.DType) -> dict[str, tf.Tensor]:
    full = tf.float64 if dtype == tf.float64 else tf.float32
    leaves = {name: tf.cast(leaf, dtype if name == "x" else full) for name, leaf in case.leaves.items()}
    return leaves | {name: tf.identity(ids) for name, ids in case.indices.items()}


def _outputs_and_gradients(case: Case, tensors: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    leaves = {name: tensors[name] for name in case.leaves}
    with tf.GradientTape() as tape:
        tape.watch(leaves)
        outputs = tf.nest.flatten(case.forward(**tensors))
    reals = [output for output in outputs if output.dtype.is_floating]
    gradients = tape.gradient(reals, leaves, [_projection(output) for output in reals])
    results = {f"output {i}": output for i, output in enumerate(outputs)}
    return results | {f"gradient of {name}": tf.convert_to_tensor(each) for name, each in gradients.items()}


def _projection(output: tf.Tensor) -> tf.Tensor:
    pattern = tf.cast(features(np.random.default_rng(1), 1009), output.dtype)
    return tf.reshape(tf.gather(pattern, tf.range(tf.size(output)) % pattern.shape[0]), tf.shape(output))
