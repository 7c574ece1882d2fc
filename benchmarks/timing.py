"""The interface of a workload, and the measurement of time, peak memory and the hardware's roofline."""

import functools
import math
import os
import statistics
import time
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

Step = Callable[[], Sequence[Any]]  # does the work once, and returns what all forms must agree on


@functools.cache
def on_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def _synchronised(result: Any) -> Any:
    if on_gpu():
        tf.test.experimental.sync_devices()
    return result


class Work(NamedTuple):
    """Floating-point operations and bytes of memory traffic: those needed, or those done in a second."""

    operations: float
    bytes: float

    def seconds_at(self, rates: "Work") -> float:
        return max(self.operations / rates.operations, self.bytes / rates.bytes)


class Workload:
    """A job that can be done in several forms: "ours", those in `stock`, and perhaps a published `peer`."""

    steps = 1  # in one call of the function that `step` returns

    @property
    def peer(self) -> str | None:
        return None

    @property
    def stock(self) -> Sequence[str]:
        raise NotImplementedError

    def prepare(self, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def step(self, form: str) -> Step:
        raise NotImplementedError

    def single_step(self) -> Step:
        return self.step("ours")

    def work(self) -> Work | None:
        return None


def name_and_xla(form: str) -> tuple[str, bool]:
    """A form such as "banded+xla" is the function `banded`, compiled by XLA."""
    return form.removesuffix("+xla"), form.endswith("+xla")


@dataclass
class Form:
    """`forward(*leaves, *given)`. `given` is passed as arguments, to prevent constant folding."""

    forward: Callable[..., tf.Tensor]
    leaves: Sequence[np.ndarray]
    given: Sequence[np.ndarray] = ()

    def step(self, xla: bool = False, backward: bool = True) -> Step:
        @tf.function(jit_compile=xla, autograph=False)
        def compute(leaves: list[tf.Tensor], given: list[tf.Tensor]) -> list[tf.Tensor]:
            if not backward:
                return [self.forward(*leaves, *given)]
            with tf.GradientTape() as tape:
                tape.watch(leaves)
                out = self.forward(*leaves, *given)
            # The gradients of sum(out ** 2) / 2, without spending time on that sum.
            return [tf.convert_to_tensor(gradient) for gradient in tape.gradient(out, leaves, out)]

        tensors = [[tf.identity(array) for array in arrays] for arrays in (self.leaves, self.given)]
        return lambda: _synchronised(compute(*tensors))


def milliseconds(step: Callable[[], Any], seconds: float, to_beat: float = math.inf) -> float:
    """The median wall-clock time of a warm step, over at least three runs unless far above `to_beat`."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 1e3 * seconds:
        start = time.perf_counter()
        step()
        times.append(1e3 * (time.perf_counter() - start))
        if min(times) > 1.5 * to_beat and sum(times) > 1e3 * seconds / 4:
            break
    return statistics.median(times)


def peak_megabytes(work: Callable[[], float]) -> tuple[float, float]:
    """The peak memory of TensorFlow's allocator during `work`, above its starting level; and the result."""
    device, memory = "GPU:0" if on_gpu() else "CPU:0", tf.config.experimental
    if not on_gpu() and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "1":  # Only oneDNN keeps statistics.
        return math.nan, work()
    memory.reset_memory_stats(device)
    before = memory.get_memory_info(device)["current"]
    result = work()
    return (memory.get_memory_info(device)["peak"] - before) / 1e6, result


def hardware_rates() -> Work:
    """The best rates of a large float32 matrix product, and of adding one large array to another."""
    size, values = 8192 if on_gpu() else 2048, 1 << 26
    matrix, ones = tf.random.normal((size, size)), tf.ones(values)
    array, total = matrix.numpy(), tf.Variable(ones)

    def min_seconds(work: Callable[[], Any]) -> float:
        return min(timeit.repeat(lambda: _synchronised(work()), number=1, repeat=8))

    product = min_seconds(lambda: matrix @ matrix)
    if not on_gpu():  # NumPy's BLAS is often the faster.
        product = min(product, min_seconds(lambda: array @ array))
    return Work(2 * size**3 / product, 12 * values / min_seconds(lambda: total.assign_add(ones)))
