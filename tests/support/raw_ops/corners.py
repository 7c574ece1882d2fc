"""Corner cases: valid calls that random draws seldom make. Together, both reach every CUDA kernel."""

import itertools
import math

import numpy as np
import tensorflow as tf

from tests.support.raw_ops.draws import OPS, Draw

_CONV_OPS = "TfSplineConv", "TfSplineConvGrad", "TfSplineConvPseudoGrad"
_GRAPH_OPS = "TfSplineCoarsen", "TfSplineGraclus"
# The features' type, and whether products may round to TF32.
_PRECISIONS = [(each, False) for each in (np.float64, np.float32, np.float16, tf.bfloat16.as_numpy_dtype)]
_PRECISIONS += [(np.float32, True)]
_MANY_ROWS = {"nodes": 3, "count": 6, "signals": (2**18 // 3,), "kernel_size": (2,), "channels": (1, 1)}


class Corner(Draw):
    """A call with fixed sizes and random values."""

    def __init__(self, features=np.float32, tf32=False, nodes=30, count=200, **convolution):
        super().__init__(np.random.default_rng(0))
        self.features, self.tf32, self.nodes, self.count = features, tf32, nodes, count
        self.convolution = convolution

    def call(self, name):
        return getattr(self, OPS[name][0].__name__)()

    def one_of(self, *choices):
        return choices[0]

    def flags(self, count):
        return [True] * count

    def precisions(self):
        return self.features, np.float64 if self.features is np.float64 else np.float32

    def conv(self):
        return self._conv(**self.convolution)

    def _conv(self, kernel_size=(5, 5), signals=(), channels=(8, 20), aggregation="mean", degree=1):
        features, full = self.precisions()
        grid = {
            "kernel_size": list(kernel_size),
            "is_open_spline": [size > 1 for size in kernel_size],
            "degree": degree,
        }
        return grid | {
            "x": self.normal((*signals, self.nodes, channels[0]), features),
            "weight": self.normal((math.prod(kernel_size), *channels), full),
            "edges": self.ids(self.edges(self.count, self.nodes, self.nodes)),
            "pseudo": self.pseudo(self.count, grid, full),
            "num_targets": self.ids(self.nodes),
            "aggregation": aggregation,
        }

    def weighting(self):
        features, full = self.precisions()
        return {
            "x": self.normal((self.count, 8), features),
            "weight": self.normal((3, 8, 20), full),
            "basis": self.normal((self.count, 1), full),
            "weight_index": self.ids(self.rng.integers(3, size=(self.count, 1))),
        }

    def gaussian_basis(self):
        shape, strides = self.convolution["image"], self.convolution["strides"]
        return super().gaussian_basis() | {
            "x": self.normal(shape, self.features),
            "sigma": np.ones((1, 2)),
            "order": 5,
            "radius": [2, 2],
            "strides": [strides] * 2,
        }

    def batch(self):
        return {
            "positions": self.normal((self.nodes, 2), self.features),
            "edges": self.ids(self.edges(self.count, self.nodes, self.nodes)),
            "node_counts": self.ids([self.nodes]),
        }

    def cloud_counts(self, graphs):
        return np.array([self.nodes], np.int64)

    def clouds(self):
        return {"positions": self.normal((self.nodes, 2), self.features), "node_counts": self.cloud_counts(1)}

    def neighbors(self):
        return super().neighbors() | {"k": self.count}

    def farthest_points(self):
        return self.clouds() | {"sample_counts": np.array([self.count], np.int64)}

    def event_graph(self):
        rows = np.column_stack([self.rng.integers(20, size=(self.nodes, 2)), np.arange(self.nodes) // 3])
        return super().event_graph() | {
            "events": rows,
            "node_counts": self.cloud_counts(1),
            "T": tf.as_dtype(self.features),
        }


def _convolutions():
    layouts = itertools.product([(2,), (5, 5, 5)], [(), (2,)], [(8, 20), (20, 8)])
    shapes = [
        {"kernel_size": size, "signals": signals, "channels": channels} for size, signals, channels in layouts
    ]
    shapes += [{"aggregation": "max"}, {"aggregation": "max", "count": 0}]
    shapes += [{"kernel_size": (4,), "degree": degree} for degree in (2, 3)]
    hubs = {"nodes": 3, "count": 1100, "channels": (2, 3)}
    shapes += [hubs, hubs | {"aggregation": "max"}, hubs | {"kernel_size": (2,)}]
    for (features, tf32), shape in itertools.product(_PRECISIONS, shapes):
        yield {"features": features, "tf32": tf32} | shape


def _filters():
    """Planar responses; then whole packets of channels, with and without a stride."""
    shapes = [(1, 1), (8, 2), (16, 1)]
    for (features, tf32), (channels, strides) in itertools.product(_PRECISIONS, shapes):
        yield {"features": features, "tf32": tf32, "image": (2, 5, 7, channels), "strides": strides}


# Each kind's ops, and the arguments of its corners.
CORNERS = {
    "filters": ([name for name in OPS if "Gaussian" in name or "Structured" in name], list(_filters())),
    "convolutions": (_CONV_OPS, list(_convolutions())),
    "one tap for each edge": (
        ["TfSplineWeighting", "TfSplineWeightingGrad"],
        [{"features": features, "tf32": tf32} for features, tf32 in _PRECISIONS],
    ),
    "more edges than a tile": (
        ["TfSplineConv"],
        [{"nodes": 2**20 + 99, "count": 2**20 + 9, "kernel_size": (1,), "channels": (1, 1)}],
    ),
    "more edges than one launch sorts": (["TfSplineConv"], [{"count": 4100, "channels": (1, 1)}]),
    "a thousand partial sums of a weight gradient": (
        ["TfSplineConvGrad"],
        [_MANY_ROWS | {"features": each} for each in (np.float32, np.float64)],
    ),
    "more neighbours than a sorted list holds on a GPU": (
        ["TfSplineNeighbors"],
        [{"features": each, "nodes": 90, "count": 70} for each in (np.float32, np.float64)],
    ),
    "more points than one launch sorts, and more buckets than threads": (
        ["TfSplineFarthestPoints"],
        [{"nodes": 17_000, "count": 30}],
    ),
    "enough events for several threads": (
        ["TfSplineEventGraph"],
        [{"features": each, "nodes": 1100} for each in (np.float32, np.float64)],
    ),
    "more edges than a block sorts": (
        _GRAPH_OPS,
        [{"features": each, "nodes": 2500, "count": 9000} for each in (np.float32, np.float64)],
    ),
}
