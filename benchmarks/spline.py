"""The spline workloads.

Our time includes the basis and the plan. The stock forms get a precomputed basis, which favours them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from benchmarks import graphs, stock_spline
from benchmarks.graphs import many
from benchmarks.timing import Form, Step, Work, Workload, name_and_xla, on_gpu
from tf_spline import ops


@dataclass(eq=False)
class SplineWorkload(Workload):
    make_graph: Callable[[np.random.Generator], graphs.Graph]
    channels: tuple[int, int]
    kernel_size: tuple[int, ...]
    degree: int = 1
    is_open: bool = True
    aggregation: str = "sum"
    backward: bool = True

    @property
    def peer(self) -> str | None:
        products = self._taps()[0].size * math.prod(self.channels)
        is_quick = on_gpu() or products < 3e9  # Past that, a step takes minutes.
        return "torch-spline-conv" if is_quick and self in WORKLOADS.values() else None

    @property
    def stock(self) -> tuple[str, ...]:
        if self.aggregation == "max":
            return "maximum+xla", "maximum", "portable"
        dense = "aggregate_first", "transform_first"
        return *(f"{name}+xla" for name in dense), "portable", "sparse", *dense

    def prepare(self, rng: np.random.Generator) -> None:
        self.nodes, edges, pseudo = self.make_graph(rng)
        self.edges, self.pseudo = edges.astype("int64"), pseudo.astype("float32")
        shapes = (self.nodes, self.channels[0]), (math.prod(self.kernel_size), *self.channels)
        self.leaves = [rng.standard_normal(shape, "float32") for shape in shapes]

    def work(self) -> Work:
        """A matrix product per pass over the slots in use, and a sum of taps at the narrower width."""
        _, index, _, targets = self._taps()
        rows = np.arange(len(targets)) if self.aggregation == "max" else targets.astype("int64")
        slots = np.unique(rows[:, None] * len(self.leaves[1]) + index).size
        products, sums = (3, 2) if self.backward else (1, 1)
        values = sum(leaf.size for leaf in self.leaves) * products + self.nodes * self.channels[1] * sums
        return Work(
            2 * (products * slots * math.prod(self.channels) + sums * index.size * min(self.channels)),
            4 * values + self.edges.nbytes + self.pseudo.nbytes,
        )

    def step(self, form: str) -> Step:
        if form == "torch-spline-conv":
            return self._torch_step()
        name, xla = name_and_xla(form)
        chosen = self._ours() if form == "ours" else self._stock(getattr(stock_spline, name))
        return chosen.step(xla, self.backward)

    def _basis(self, pseudo: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return ops.spline_basis(pseudo, self.kernel_size, self.is_open, self.degree)

    def _taps(self) -> list[np.ndarray]:
        return [*(part.numpy() for part in self._basis(self.pseudo)), *self.edges.T.astype("int32")]

    def _convolve(self, x: tf.Tensor, weight: tf.Tensor, pseudo: tf.Tensor, edges: tf.Tensor) -> tf.Tensor:
        grid = self.kernel_size, self.is_open, self.degree
        return ops.spline_conv(x, edges, pseudo, weight, *grid, self.aggregation)

    def _ours(self) -> Form:
        return Form(self._convolve, self.leaves, (self.pseudo, self.edges))

    def _stock(self, convolve: Callable[..., tf.Tensor]) -> Form:
        return Form(
            lambda x, weight, *taps: convolve(x, weight, stock_spline.Taps(*taps)), self.leaves, self._taps()
        )

    def _torch_step(self) -> Step:
        import torch
        from torch_spline_conv import spline_conv

        device = "cuda" if torch.cuda.is_available() else "cpu"
        x, weight = leaves = [torch.tensor(leaf, device=device, requires_grad=True) for leaf in self.leaves]
        given = (
            self.edges[:, ::-1].T.copy(),
            self.pseudo,
            self.kernel_size,
            np.full(self.pseudo.shape[1], self.is_open, "uint8"),
        )
        targets_first, pseudo, size, is_open = (torch.tensor(array, device=device) for array in given)

        def step() -> list[torch.Tensor]:
            out = spline_conv(x, targets_first, pseudo, weight, size, is_open, self.degree, norm=False)
            gradients = torch.autograd.grad(out, leaves, out.detach())
            if device == "cuda":
                torch.cuda.synchronize()
            return list(gradients)

        return step


class PseudoGradientWorkload(SplineWorkload):
    """Asks for the gradient of `pseudo` too, so here the stock forms compute their basis."""

    def _ours(self) -> Form:
        return Form(self._convolve, [*self.leaves, self.pseudo], [self.edges])

    def _stock(self, convolve: Callable[..., tf.Tensor]) -> Form:
        def forward(x: tf.Tensor, weight: tf.Tensor, pseudo: tf.Tensor, *ends: tf.Tensor) -> tf.Tensor:
            return convolve(x, weight, stock_spline.Taps(*self._basis(pseudo), *ends))

        return Form(forward, [*self.leaves, self.pseudo], self._taps()[2:])


class WeightingWorkload(SplineWorkload):
    """`spline_weighting`, which is the convolution on a graph of self-loops."""

    def _ours(self) -> Form:
        return Form(ops.spline_weighting, self.leaves, self._taps()[:2])


WORKLOADS = {
    "mesh": SplineWorkload(many(1, graphs.surface, 6890), (64, 64), (5, 5, 5)),
    "mesh-cubic": SplineWorkload(many(1, graphs.surface, 6890), (32, 32), (5, 5, 5), degree=3),
    "mesh-batch": SplineWorkload(many(16, graphs.surface, 6890), (64, 64), (5, 5, 5)),
    "superpixels": SplineWorkload(many(64, graphs.nearest, 75, 2, 18), (32, 64), (5, 5)),
    "citation": SplineWorkload(many(1, graphs.citations, 2708, 5278), (1433, 16), (2,)),
    "events": SplineWorkload(many(1, graphs.nearest, 100_000, 3, 16), (16, 32), (8, 8, 8)),
    "keypoints": SplineWorkload(many(16, graphs.nearest, 20, 2, 5), (1024, 1024), (5, 5)),
}

_MESH, _CLOUD = many(1, graphs.surface, 5000), many(1, graphs.nearest, 5000, 2, 12)
SWEEP = {
    "1-to-1": SplineWorkload(_CLOUD, (1, 1), (5, 5)),
    "1-to-32": SplineWorkload(_CLOUD, (1, 32), (5, 5)),
    "3-to-3": SplineWorkload(_MESH, (3, 3), (5, 5, 5)),
    "17-to-17": SplineWorkload(_MESH, (17, 17), (5, 5, 5)),
    "100-to-100": SplineWorkload(_CLOUD, (100, 100), (4, 4)),
    "64-to-1": SplineWorkload(_CLOUD, (64, 1), (5, 5)),
    "16-to-7": SplineWorkload(many(1, graphs.citations, 2708, 5278), (16, 7), (2,)),
    "tiny-graph": SplineWorkload(many(1, graphs.nearest, 12, 2, 4), (16, 16), (3, 3)),
    "shuffled": SplineWorkload(many(1, graphs.shuffled_surface, 40_000), (32, 32), (3, 3, 3)),
    "power-law": SplineWorkload(many(1, graphs.power_law, 20_000, 200_000), (32, 32), (5, 5)),
    "one-cell": SplineWorkload(many(1, graphs.one_cell, 5000), (32, 32), (5, 5, 5)),
    "degree-2": SplineWorkload(_MESH, (24, 24), (4, 4, 4), degree=2),
    "degree-3": SplineWorkload(_CLOUD, (16, 48), (7, 7), degree=3),
    "closed": SplineWorkload(_CLOUD, (32, 32), (4, 8), is_open=False),
    "max": SplineWorkload(_CLOUD, (32, 32), (5, 5), aggregation="max"),
    "pseudo-gradient": PseudoGradientWorkload(_MESH, (32, 32), (5, 5, 5)),
    "graph-inference": SplineWorkload(_CLOUD, (32, 64), (5, 5), backward=False),
    "weighting": WeightingWorkload(many(1, graphs.loops, 30_000, 2), (32, 32), (5, 5)),
    "events-tenth": SplineWorkload(many(1, graphs.nearest, 10_000, 3, 16), (16, 32), (8, 8, 8)),
}
