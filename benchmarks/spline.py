"""The spline workloads, with sum aggregation.

Our time includes the basis and the plan. The stock forms are given their basis, which favours them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from benchmarks import graphs
from benchmarks.timing import Form, Step
from tf_spline import ops


@dataclass
class SplineWorkload:
    make_graph: Callable[[np.random.Generator], graphs.Graph]
    channels: tuple[int, int]
    kernel_size: tuple[int, ...]
    degree: int = 1

    stock = ("aggregate_first+xla", "aggregate_first", "transform_first+xla", "transform_first", "sparse")
    peer = "torch-spline-conv"

    def prepare(self, rng: np.random.Generator) -> None:
        self.nodes, edges, pseudo = self.make_graph(rng)
        self.edges, self.pseudo = edges.astype("int64"), pseudo.astype("float32")
        self.weights = math.prod(self.kernel_size)
        shapes = (self.nodes, self.channels[0]), (self.weights, *self.channels)
        self.leaves = [rng.standard_normal(shape, "float32") for shape in shapes]

    def gflop(self) -> float:
        """Three matrix products over the (target, weight index) pairs in use."""
        _, index, _, targets = self._taps()
        return 6e-9 * np.unique(targets[:, None] * self.weights + index).size * math.prod(self.channels)

    def step(self, name: str) -> Step:
        if name == self.peer:
            return self._torch_step()
        if name == "ours":
            return Form(self._ours, (self.edges, self.pseudo)).step(self.leaves)
        forward = getattr(self, "_" + name.removesuffix("+xla"))
        return Form(forward, self._taps()).step(self.leaves, xla=name.endswith("+xla"))

    def _taps(self) -> list[np.ndarray]:
        basis, index = ops.spline_basis(self.pseudo, self.kernel_size, degree=self.degree)
        return [basis.numpy(), index.numpy(), *self.edges.T.astype("int32")]

    def _ours(self, x: tf.Tensor, weight: tf.Tensor, edges: tf.Tensor, pseudo: tf.Tensor) -> tf.Tensor:
        return ops.spline_conv(
            x, edges, pseudo, weight, self.kernel_size, degree=self.degree, aggregation="sum"
        )

    def _times_weights(self, slots: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        return tf.reshape(slots, (self.nodes, -1)) @ tf.reshape(weight, (-1, self.channels[1]))

    def _aggregate_first(self, x: tf.Tensor, weight: tf.Tensor, *taps: tf.Tensor) -> tf.Tensor:
        basis, index, sources, targets = taps
        terms, slots = (
            basis[:, :, None] * tf.gather(x, sources)[:, None],
            targets[:, None] * self.weights + index,
        )
        return self._times_weights(
            tf.math.unsorted_segment_sum(terms, slots, self.nodes * self.weights), weight
        )

    def _sparse(self, x: tf.Tensor, weight: tf.Tensor, *taps: tf.Tensor) -> tf.Tensor:
        basis, index, sources, targets = taps
        cells = tf.stack(
            [targets[:, None] * self.weights + index, tf.broadcast_to(sources[:, None], index.shape)], -1
        )
        indices, shape = (
            tf.cast(tf.reshape(cells, (-1, 2)), tf.int64),
            (self.nodes * self.weights, self.nodes),
        )
        matrix = tf.SparseTensor(indices, tf.reshape(basis, [-1]), shape)
        return self._times_weights(tf.sparse.sparse_dense_matmul(matrix, x), weight)

    def _transform_first(self, x: tf.Tensor, weight: tf.Tensor, *taps: tf.Tensor) -> tf.Tensor:
        basis, index, sources, targets = taps
        table = tf.reshape(tf.einsum("ni,kio->nko", x, weight), (self.nodes * self.weights, -1))
        messages = tf.reduce_sum(
            basis[:, :, None] * tf.gather(table, sources[:, None] * self.weights + index), 1
        )
        return tf.math.unsorted_segment_sum(messages, targets, self.nodes)

    def _torch_step(self) -> Step:
        import torch
        from torch_spline_conv import spline_conv

        device = "cuda" if torch.cuda.is_available() else "cpu"
        x, weight = leaves = [torch.tensor(leaf, device=device, requires_grad=True) for leaf in self.leaves]
        given = (
            self.edges[:, ::-1].T.copy(),
            self.pseudo,
            self.kernel_size,
            np.ones(self.pseudo.shape[1], "uint8"),
        )
        receivers_first, pseudo, size, is_open = (torch.tensor(array, device=device) for array in given)

        def step() -> list[torch.Tensor]:
            out = spline_conv(x, receivers_first, pseudo, weight, size, is_open, self.degree, norm=False)
            gradients = torch.autograd.grad(out, leaves, out.detach())
            if device == "cuda":
                torch.cuda.synchronize()
            return list(gradients)

        return step


def _many(count: int, make: Callable[..., graphs.Graph], *sizes: int) -> Callable[..., graphs.Graph]:
    return lambda rng: graphs.union(make(rng, *sizes) for _ in range(count))


WORKLOADS = {
    "mesh": SplineWorkload(_many(1, graphs.surface, 6890), (64, 64), (5, 5, 5)),
    "mesh-cubic": SplineWorkload(_many(1, graphs.surface, 6890), (32, 32), (5, 5, 5), degree=3),
    "mesh-batch": SplineWorkload(_many(16, graphs.surface, 6890), (64, 64), (5, 5, 5)),
    "superpixels": SplineWorkload(_many(64, graphs.nearest, 75, 2, 18), (32, 64), (5, 5)),
    "citation": SplineWorkload(_many(1, graphs.citations, 2708, 5278), (1433, 16), (2,)),
    "events": SplineWorkload(_many(1, graphs.nearest, 100_000, 3, 16), (16, 32), (8, 8, 8)),
    "keypoints": SplineWorkload(_many(16, graphs.nearest, 20, 2, 5), (1024, 1024), (5, 5)),
}
