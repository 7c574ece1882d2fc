"""Test cases that together run every native op and every gradient."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tf_spline import layers, ops
from tf_spline.ops import search
from tf_spline.ops.events import event_graph
from tf_spline.ops.gaussian import apply_bank
from tf_spline.ops.gaussian_bank import Bank


@dataclass
class Case:
    """`forward(**leaves, **indices)`. The leaf `x` takes the precision under test; the rest stay float32."""

    forward: Callable[..., Any]
    leaves: dict[str, np.ndarray]
    indices: dict[str, np.ndarray] = field(default_factory=dict)


def features(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Values that are exact in every precision, so that one reference serves all."""
    return rng.integers(-128, 129, shape) / 64


def _uniform(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.random(shape, np.float32)


def _weights(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32) / 8


def _weighting(rng: np.random.Generator) -> Case:
    leaves = {"x": features(rng, 300, 12), "weight": _weights(rng, 9, 12, 20), "basis": _uniform(rng, 300, 4)}
    return Case(ops.spline_weighting, leaves, {"weight_index": rng.integers(9, size=(300, 4))})


def _conv(rng: np.random.Generator, nodes: int, channels: int, filters: int, **options: Any) -> Case:
    sizes, edges = options["kernel_size"], rng.integers(nodes, size=(6 * nodes, 2))
    leaves = {
        "x": features(rng, nodes, channels),
        "weight": _weights(rng, np.prod(sizes), channels, filters),
        "pseudo": _uniform(rng, len(edges), len(sizes)),
    }
    return Case(functools.partial(ops.spline_conv, **options), leaves, {"edges": edges})


def _conv_max(rng: np.random.Generator) -> Case:
    """Its messages are exact in every precision, since rounding could change the argmax."""
    case = _conv(rng, 200, 16, 24, kernel_size=(3,), aggregation="max")
    x, weight, pseudo = (leaf.shape for leaf in case.leaves.values())
    case.leaves = {
        "x": rng.integers(-2, 3, x),
        "weight": rng.integers(-1, 2, weight),
        "pseudo": rng.choice([0.25, 0.75], pseudo),
    }
    return case


def _structured_conv(rng: np.random.Generator, shape: tuple[int, ...], filters: int) -> Case:
    bank = Bank.of(len(shape) - 2, sigma=1.5, order=2)
    leaves = {
        "x": features(rng, *shape),
        "kernel": _weights(rng, len(bank.terms(bank.sigma)), shape[-1], filters),
        "sigma": np.array([1.25]),
    }
    return Case(functools.partial(apply_bank, bank), leaves)


def _graph_layer(rng: np.random.Generator, kind: Any, graphs: int, nodes: int, **options: Any) -> Case:
    layer_for = functools.cache(lambda dtype: kind(**options, dtype=dtype.name))

    def forward(**tensors: tf.Tensor) -> Any:
        inputs = [tensors[name] for name in kind.input_names]
        return layer_for(inputs[0].dtype)(inputs)

    edges = rng.integers(nodes, size=(graphs, 4 * nodes, 2)) + nodes * np.arange(graphs)[:, None, None]
    leaves = {"x": features(rng, graphs * nodes, 10), "positions": _uniform(rng, graphs * nodes, 3)}
    return Case(
        forward,
        {name: leaf for name, leaf in leaves.items() if name in kind.input_names},
        {"edges": edges.reshape(-1, 2), "node_counts": np.full(graphs, nodes)},
    )


def _radius_graph(positions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The edges, and their ends' positions, since every case has a gradient."""
    edges = search.neighbors(positions, [400, 200], k=8, radius=0.2)
    return edges, tf.gather(positions, edges)


def _event_graph(rng: np.random.Generator) -> Case:
    def forward(values: tf.Tensor, events: tf.Tensor) -> tuple[tf.Tensor, ...]:
        edges, pseudo = event_graph(events, [400, 200], 3, 8, [1, 1, 0.02], dtype=values.dtype.name)
        return edges, pseudo, tf.gather(values, edges)  # Every case has a gradient.

    events = np.column_stack([rng.integers(16, size=(600, 2)), 2**60 + rng.integers(3, size=600).cumsum()])
    return Case(forward, {"values": _uniform(rng, 600, 1)}, {"events": events})


def _interpolation(rng: np.random.Generator) -> Case:
    def forward(x: tf.Tensor, coarse: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        inputs = [x, coarse, tf.constant([70, 30]), positions, tf.constant([200, 100])]
        return layer_for(x.dtype)(inputs)

    layer_for = functools.cache(lambda dtype: layers.KNNInterpolate(dtype=dtype.name))
    leaves = {
        "x": features(rng, 100, 10),
        "coarse": _uniform(rng, 100, 3),
        "positions": _uniform(rng, 300, 3),
    }
    return Case(forward, leaves)


def cases() -> dict[str, Case]:
    """Returns the cases by name. They are seeded, so every process gets the same."""
    rng = np.random.default_rng(0)
    basis = functools.partial(ops.spline_basis, kernel_size=(4, 5), is_open_spline=(True, False), degree=3)
    gaussian_basis = functools.partial(ops.gaussian_basis, sigma=(1, 2), order=2, strides=2)
    return {
        "spline_basis": Case(basis, {"pseudo": _uniform(rng, 500, 2)}),
        "spline_weighting": _weighting(rng),
        "spline_conv, sum": _conv(rng, 300, 3, 17, kernel_size=(4, 4), degree=2, aggregation="sum"),
        "spline_conv, mean": _conv(rng, 1000, 32, 32, kernel_size=(3, 3, 3), aggregation="mean"),
        "spline_conv, max": _conv_max(rng),
        "spline_conv, wide": _conv(rng, 100, 300, 8, kernel_size=(2,)),
        "gaussian_basis": Case(gaussian_basis, {"x": features(rng, 2, 21, 30, 3)}),
        "structured_conv, 1D": _structured_conv(rng, (3, 200, 20), 6),
        "structured_conv, 2D": _structured_conv(rng, (2, 28, 28, 16), 32),
        "structured_conv, 3D": _structured_conv(rng, (1, 12, 14, 13, 1), 8),
        "Cartesian": _graph_layer(rng, layers.Cartesian, 8, 50),
        "GraclusPool, small graphs": _graph_layer(rng, layers.GraclusPool, 8, 50, rounds=2),
        "GraclusPool, large graph": _graph_layer(rng, layers.GraclusPool, 1, 3000),
        "VoxelPool": _graph_layer(rng, layers.VoxelPool, 3, 400, size=0.25),
        "RadiusGraph": Case(_radius_graph, {"positions": _uniform(rng, 600, 3)}),
        "FarthestPointPool": _graph_layer(rng, layers.FarthestPointPool, 3, 200, ratio=0.1),
        "EventGraph": _event_graph(rng),
        "KNNInterpolate": _interpolation(rng),
    }
