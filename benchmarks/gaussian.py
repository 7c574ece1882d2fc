"""The Gaussian workloads, with "same" padding and a support of 3 sigma."""

import math
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from benchmarks import stock_gaussian
from benchmarks.timing import Form, Step, Work, Workload, name_and_xla, on_gpu
from tf_spline import layers, ops


@dataclass
class GaussianWorkload(Workload):
    shape: tuple[int, ...]
    filters: int
    sigma: tuple[float, ...]
    order: int
    strides: int = 1
    backward: bool = True

    @property
    def peer(self) -> str | None:
        return "folded" if len(self.shape) == 5 else None

    @property
    def stock(self) -> tuple[str, ...]:
        if on_gpu():
            return "banded+xla", "banded", "depthwise", "depthwise+xla", "folded", "folded+xla", "portable"
        # On a CPU, XLA's convolutions take minutes, and so does a folded kernel with many channels.
        folding = 6 * math.prod(self.basis.basis_filters().shape[:-1]) * self.shape[-1] * self._outputs()
        folded = ("folded",) * (folding < 10 * self.work().operations)
        return "banded+xla", "banded", "portable", "depthwise", *folded

    def prepare(self, rng: np.random.Generator) -> None:
        kind = getattr(layers, f"GaussianBasis{len(self.shape) - 2}D")
        self.basis = kind(self.sigma, self.order, self.strides, truncate=3)
        shapes = self.shape, (len(self.basis.terms), self.shape[-1], self.filters)
        self.leaves = [rng.standard_normal(shape, "float32") for shape in shapes]

    def work(self) -> Work:
        """A matrix product per pass, and shared, symmetric line filters at the narrower width."""
        products, filterings = (3, 2) if self.backward else (1, 1)
        lines = {(sigma, orders[:axes]) for sigma, orders in self.basis.terms for axes in (1, 2, 3)}
        taps = sum(math.ceil(3 * sigma) + 1 for sigma, _ in lines)
        filtering = filterings * taps * min(self.shape[-1] / self.filters, 1)
        per_output = products * len(self.basis.terms) * self.shape[-1] + filtering
        values = sum(leaf.size for leaf in self.leaves) * products + self._outputs() * filterings
        return Work(2 * per_output * self._outputs(), 4 * values)

    def step(self, form: str) -> Step:
        def ours(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
            return ops.structured_conv(x, kernel, self.sigma, self.order, strides=self.strides, truncate=3)

        name, xla = name_and_xla(form)
        forward = ours if form == "ours" else getattr(stock_gaussian, name)(self.basis)
        return Form(forward, self.leaves).step(xla, self.backward)

    def _outputs(self) -> int:
        return math.prod(self.basis.compute_output_shape(self.shape)[:-1]) * self.filters


WORKLOADS = {
    "digits": GaussianWorkload((128, 28, 28, 64), 64, (1,), 2),
    "multiscale": GaussianWorkload((16, 56, 56, 96), 96, (1, 2, 4, 8), 3),
    "mri-first": GaussianWorkload((1, 96, 112, 96, 1), 32, (1.5,), 3),
    "mri-inner": GaussianWorkload((2, 48, 56, 48, 32), 32, (1.5,), 2),
}
SWEEP = {
    "grey-to-grey": GaussianWorkload((16, 127, 129, 1), 1, (1.5,), 3),
    "colour": GaussianWorkload((4, 225, 225, 3), 32, (1,), 2),
    "colour-stride-2": GaussianWorkload((8, 225, 225, 3), 64, (2,), 3, strides=2),
    "odd-17": GaussianWorkload((16, 37, 53, 17), 17, (1.2,), 3),
    "odd-100": GaussianWorkload((8, 29, 31, 100), 100, (1,), 2),
    "to-1-channel": GaussianWorkload((8, 64, 64, 32), 1, (1.5,), 2),
    "stride-3": GaussianWorkload((16, 65, 65, 24), 48, (2,), 2, strides=3),
    "sigma-16": GaussianWorkload((4, 128, 128, 16), 16, (16,), 2),
    "small-images": GaussianWorkload((64, 7, 7, 64), 64, (1,), 2),
    "tiny-image": GaussianWorkload((1, 9, 9, 4), 8, (1,), 2),
    "signal": GaussianWorkload((32, 1001, 8), 16, (2, 4), 3),
    "volume-stride-2": GaussianWorkload((2, 81, 97, 81, 1), 8, (1,), 2, strides=2),
    "volume-8": GaussianWorkload((2, 41, 49, 41, 8), 16, (1,), 2),
    "image-inference": GaussianWorkload((32, 56, 56, 32), 32, (1.5,), 3, backward=False),
    "mri-inner-tenth": GaussianWorkload((2, 22, 26, 22, 32), 32, (1.5,), 2),
}
