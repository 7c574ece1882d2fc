"""One way to compute a workload, and the clock that all ways are timed by."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

Step = Callable[[], Sequence[Any]]  # runs forward and backward, and returns the gradients


@dataclass
class Form:
    """`forward(*leaves, *given)`. What is `given` goes in as arguments, so that no work is folded away."""

    forward: Callable[..., tf.Tensor]
    given: Sequence[np.ndarray] = ()

    def step(self, leaves: Sequence[np.ndarray], xla: bool = False) -> Step:
        @tf.function(jit_compile=xla, autograph=False)
        def gradients(leaves: list[tf.Tensor], given: list[tf.Tensor]) -> list[tf.Tensor]:
            with tf.GradientTape() as tape:
                tape.watch(leaves)
                loss = tf.nn.l2_loss(self.forward(*leaves, *given))
            return [tf.convert_to_tensor(gradient) for gradient in tape.gradient(loss, leaves)]

        tensors = [[tf.identity(array) for array in arrays] for arrays in (leaves, self.given)]

        def run() -> list[tf.Tensor]:
            result = gradients(*tensors)
            tf.test.experimental.sync_devices()
            return result

        return run


def milliseconds(step: Step, seconds: float, to_beat: float = math.inf) -> float:
    """The median wall-clock time of a warm step, over at least three runs unless it clearly loses."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 1e3 * seconds:
        start = time.perf_counter()
        step()
        times.append(1e3 * (time.perf_counter() - start))
        if min(times) > 1.5 * to_beat and sum(times) > 1e3 * seconds / 4:
            break
    return statistics.median(times)
