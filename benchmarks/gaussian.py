"""The Gaussian workloads, with "same" padding and a support of 3 sigma."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from benchmarks.timing import Form, Step
from tf_spline import layers, ops

AlongAxis = Callable[[tf.Tensor, int, np.ndarray], tf.Tensor]


def _depthwise(x: tf.Tensor, axis: int, line: np.ndarray) -> tf.Tensor:
    flat = tf.reshape(x, (math.prod(x.shape[:axis]), x.shape[axis], -1, x.shape[-1]))
    kernel = np.tile(line[:, None, None, None], (1, 1, x.shape[-1], 1))
    return tf.reshape(tf.nn.depthwise_conv2d(flat, kernel, [1] * 4, "SAME"), x.shape)


def _banded(x: tf.Tensor, axis: int, line: np.ndarray) -> tf.Tensor:
    size = x.shape[axis]
    band = sum(tap * np.eye(size, k=j - len(line) // 2, dtype="float32") for j, tap in enumerate(line))
    return tf.reshape(tf.matmul(band, tf.reshape(x, (math.prod(x.shape[:axis]), size, -1))), x.shape)


@dataclass
class GaussianWorkload:
    shape: tuple[int, ...]
    filters: int
    sigma: tuple[float, ...]
    order: int

    # One dense convolution with the basis multiplied into its kernel, as the published implementations do it.
    peer = "folded"

    @property
    def stock(self) -> tuple[str, ...]:
        on_gpu = bool(tf.config.list_physical_devices("GPU"))  # on a CPU, these further forms take minutes
        return ("banded+xla", "banded", "depthwise") + ("depthwise+xla", "folded", "folded+xla") * on_gpu

    def prepare(self, rng: np.random.Generator) -> None:
        self.basis = getattr(layers, f"GaussianBasis{len(self.shape) - 2}D")(
            self.sigma, self.order, truncate=3
        )
        shapes = self.shape, (len(self.basis.terms), self.shape[-1], self.filters)
        self.leaves = [rng.standard_normal(shape, "float32") for shape in shapes]

    def gflop(self) -> float:
        """The three matrix products of the recombination. Filtering comes on top."""
        return 6e-9 * math.prod(self.shape) * len(self.basis.terms) * self.filters

    def step(self, name: str) -> Step:
        forms = {
            "ours": lambda x, kernel: ops.structured_conv(x, kernel, self.sigma, self.order, truncate=3),
            "folded": self._folded(),
            "depthwise": self._separable(_depthwise),
            "banded": self._separable(_banded),
        }
        return Form(forms[name.removesuffix("+xla")]).step(self.leaves, xla=name.endswith("+xla"))

    def _folded(self) -> Callable[..., tf.Tensor]:
        filters = self.basis.basis_filters()
        return lambda x, kernel: tf.nn.convolution(x, tf.tensordot(filters, kernel, 1), padding="SAME")

    def _separable(self, along: AlongAxis) -> Callable[..., tf.Tensor]:
        """One axis after the other, with the partial results shared."""
        lines = {s: layers.GaussianBasis1D(s, self.order, truncate=3).basis_filters().T for s in self.sigma}

        def forward(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
            partial: dict[tuple[float, tuple[int, ...]], tf.Tensor] = {(sigma, ()): x for sigma in self.sigma}
            for sigma, orders in self.basis.terms:
                for axis, n in enumerate(orders):
                    if (key := (sigma, orders[: axis + 1])) not in partial:
                        partial[key] = along(partial[sigma, orders[:axis]], axis + 1, lines[sigma][n])
            return tf.concat([partial[term] for term in self.basis.terms], -1) @ tf.reshape(
                kernel, (-1, self.filters)
            )

        return forward


WORKLOADS = {
    "digits": GaussianWorkload((128, 28, 28, 64), 64, (1,), 2),
    "multiscale": GaussianWorkload((16, 56, 56, 96), 96, (1, 2, 4, 8), 3),
    "mri-first": GaussianWorkload((1, 96, 112, 96, 1), 32, (1.5,), 3),
    "mri-inner": GaussianWorkload((2, 48, 56, 48, 32), 32, (1.5,), 2),
}
