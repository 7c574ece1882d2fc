"""Random valid arguments for each op. Most are tiny; some are large, to reach every algorithm and threads."""

import math

import numpy as np
import tensorflow as tf

from tests.support.raw_ops import events, gaussian, graph, search, spline

_FULL = np.float32, np.float64
_FEATURES = *_FULL, *_FULL, np.float16, tf.bfloat16.as_numpy_dtype


class Draw:
    def __init__(self, rng):
        self.rng = rng

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def flags(self, count):
        return (self.rng.random(count) < 0.7).tolist()

    def size(self, largest, smallest=0):
        """Log-uniform up to `largest`, and occasionally `smallest`."""
        return (
            smallest if self.rng.random() < 0.03 else max(int((largest + 1) ** self.rng.random()), smallest)
        )

    def sizes(self, budget, *largest):
        """Several sizes, with a product of at most `budget`."""
        while True:
            sizes = [self.size(each) for each in largest]
            if math.prod(filter(None, sizes)) <= budget:
                return sizes

    def normal(self, shape, dtype):
        return self.rng.standard_normal(shape, np.float32).astype(dtype)

    def ids(self, values):
        return np.asarray(values, self.one_of(np.int32, np.int64))

    def precisions(self):
        """The dtypes of the features and of the other values."""
        features = self.one_of(*_FEATURES)
        return features, np.float64 if features is np.float64 else np.float32

    def grid(self):
        dimensions = self.size(self.one_of(3, 3, 8), 1)
        degree = self.one_of(1, 2, 3) if dimensions < 5 else 1
        is_open = self.flags(dimensions)
        largest = int(600 ** (1 / dimensions))
        sizes = [max(self.size(largest, 1), 1 + degree * each) for each in is_open]
        return {"kernel_size": sizes, "is_open_spline": is_open, "degree": degree}

    def pseudo(self, edges, grid, dtype):
        pseudo = self.rng.random((edges, len(grid["kernel_size"])))
        pseudo = np.round(pseudo * 4) / 4 if self.rng.random() < 0.2 else pseudo  # on knots and ends
        turns = self.rng.integers(-2, 3, pseudo.shape) * ~np.array(grid["is_open_spline"])
        return (pseudo + turns).astype(dtype)

    def edges(self, count, sources, targets):
        edges = self.rng.integers(0, (sources, targets), (count if sources and targets else 0, 2))
        return edges[np.argsort(edges[:, self.one_of(0, 1)])] if self.one_of(True, False) else edges

    def basis(self):
        grid = self.grid()
        return grid | {"pseudo": self.pseudo(self.size(40_000 // _taps(grid)), grid, self.one_of(*_FULL))}

    def basis_grad(self):
        call = self.basis()
        return call | {"basis_grad": self.normal((len(call["pseudo"]), _taps(call)), call["pseudo"].dtype)}

    def weighting(self):
        (features, full), weights = self.precisions(), self.size(200, 1)
        edges, taps, channels, filters = self.sizes(400_000 // (weights // 8 + 1), 1000, 16, 150, 300)
        return {
            "x": self.normal((edges, channels), features),
            "weight": self.normal((weights, channels, filters), full),
            "basis": self.normal((edges, taps), full),
            "weight_index": self.ids(self.rng.integers(0, weights, (edges, taps))),
        }

    def weighting_grad(self):
        call = self.weighting()
        out_grad = self.normal((len(call["x"]), call["weight"].shape[2]), call["x"].dtype)
        return call | {"out_grad": out_grad, "needed": self.flags(3)}

    def plan(self):
        call = self.basis()
        return call | {"edges": self.ids(self.edges(len(call["pseudo"]), *self.rng.integers(1, 2**31, 2)))}

    def conv(self):
        """All arguments but the plan."""
        (features, full), grid = self.precisions(), self.grid()
        weights = math.prod(grid["kernel_size"])
        budget = 300_000 // (max(weights, _taps(grid)) // 16 + 1)
        edges, channels, filters, signals = self.sizes(budget, min(3000, 20_000 // _taps(grid)), 150, 300, 3)
        sources, targets = self.size(200), self.size(200)
        edges = self.edges(edges, sources, targets)
        return grid | {
            "x": self.normal((*self.one_of((), (signals,)), sources, channels), features),
            "weight": self.normal((weights, channels, filters), full),
            "edges": self.ids(edges),
            "pseudo": self.pseudo(len(edges), grid, full),
            "num_targets": self.ids(targets),
            "aggregation": self.one_of("sum", "mean", "max"),
        }

    def conv_pseudo_grad(self):
        call = self.conv()
        shape = *call["x"].shape[:-2], int(call["num_targets"]), call["weight"].shape[2]
        is_max = call["aggregation"] == "max"
        winners = self.winners(shape, call["edges"][:, 1]) if is_max else np.zeros(0, np.int32)
        return call | {"winners": winners, "out_grad": self.normal(shape, call["x"].dtype)}

    def conv_grad(self):
        return self.conv_pseudo_grad() | {"needed": self.flags(2)}

    def winners(self, shape, groups):
        """A random member of each group, for each signal and channel."""
        members, sizes = np.append(np.argsort(groups), -1), np.bincount(groups, minlength=shape[-2])[:, None]
        offsets = np.cumsum(sizes)[:, None] - sizes + (self.rng.random(shape) * sizes).astype(int)
        return members[np.where(sizes > 0, offsets, -1)].astype(np.int32)

    def gaussian_basis(self):
        rank, scales = self.one_of(1, 2, 2, 3), self.size(3, 1)
        order, padding = self.size(7, 1) - 1, self.one_of("same", "same", "valid", "full")
        discretization = self.one_of("sampled", "discrete")
        radius = np.array([self.size((40, 9, 4)[rank - 1]) for _ in range(scales * rank)])
        budget = 30_000 // (order + 1) ** rank // (1 if padding == "same" else 4 ** (rank - 1)) + 1
        images, *sizes, channels = self.sizes(budget, 3, *[(900, 120, 30)[rank - 1]] * rank, 70)
        sizes += (2 * radius.reshape(scales, rank).max(0) + 1) * (padding == "valid")
        sigmas = [0.75, 1, 1.7, 4] + [0.3] * (discretization == "discrete")
        return {
            "x": self.normal((images, *sizes, channels), self.one_of(*_FEATURES)),
            "sigma": self.rng.choice(sigmas, (scales, rank)),
            "order": order,
            "radius": radius.tolist(),
            "strides": [self.size(5, 1) for _ in range(rank)] if self.one_of(True, False) else [1] * rank,
            "padding": padding,
            "discretization": discretization,
            "smooth_every_scale": self.one_of(True, False),
            "slope_axis": self.one_of(-1, int(self.rng.integers(rank))),
        }

    def gaussian_basis_grad(self):
        bank = gaussian.Bank(**(call := self.gaussian_basis()))
        return call | {"out_grad": self.normal((*bank.pixels, bank.terms * bank.x.shape[-1]), bank.x.dtype)}

    def structured_conv(self):
        bank = gaussian.Bank(**(call := self.gaussian_basis()))
        full = np.float64 if bank.x.dtype == np.float64 else np.float32
        return call | {"kernel": self.normal((bank.terms, bank.x.shape[-1], self.size(70)), full) / 16}

    def structured_conv_grad(self):
        call = self.structured_conv()
        bank = gaussian.Bank(**{name: value for name, value in call.items() if name != "kernel"})
        out_grad = self.normal((*bank.pixels, call["kernel"].shape[2]), bank.x.dtype)
        return call | {"out_grad": out_grad, "needed": self.flags(2)}

    def batch(self):
        largest = self.one_of(8, 30, 200, 700)
        counts = np.array([self.size(largest) for _ in range(self.size(20 if largest == 8 else 4))], int)
        edges = [self.edges(self.size(4 * n), n, n) + counts[:g].sum() for g, n in enumerate(counts)]
        positions = self.normal((counts.sum(), self.size(5, 1)), self.one_of(*_FULL))
        return {
            "positions": self.one_of(positions, np.round(positions)),  # with ties
            "edges": self.ids(self.rng.permutation(np.concatenate([np.zeros((0, 2), int), *edges]))),
            "node_counts": self.ids(counts),
        }

    def edge_offsets(self):
        return self.batch() | {"scope": self.one_of("unscaled", "graph", "target")}

    def coarsen(self):
        call = self.batch()
        graph_of = np.repeat(np.arange(len(call["node_counts"])), call["node_counts"])
        keys = graph_of * 100 + self.rng.integers(0, self.size(100, 1), len(graph_of))
        _, cluster = np.unique(keys, return_inverse=True)
        return call | {"leaders": self.winners((len(cluster), 1), cluster)[cluster, 0]}

    def graclus(self):
        seed = np.array(self.one_of(0, self.rng.integers(-(2**63), 2**63)), np.int64)
        return self.batch() | {"seed": seed, "rounds": self.size(4, 1)}

    def cluster_max(self):
        (nodes, channels, signals), clusters = self.sizes(200_000, 2000, 200, 3), self.size(100, 1)
        x = self.normal((*self.one_of((), (signals,)), nodes, channels), self.one_of(*_FULL))
        cluster = self.rng.integers(0, clusters, nodes, np.int32)
        return {
            "x": self.one_of(x, np.round(x)),
            "cluster": cluster,
            "num_clusters": self.ids(clusters),
            "check_range": self.one_of(True, False),
        }

    def cluster_max_grad(self):
        x, cluster, clusters, check_range = self.cluster_max().values()
        shape = *x.shape[:-2], int(clusters), x.shape[-1]
        return {
            "out_grad": self.normal(shape, x.dtype),
            "cluster": cluster,
            "winners": self.winners(shape, cluster),
            "check_range": check_range,
        }

    def cloud_counts(self, graphs):
        largest = self.one_of(8, 40, 300)
        return np.array([self.size(largest) for _ in range(graphs)], np.int64)

    def clouds(self):
        counts = self.cloud_counts(self.size(4))
        positions = self.normal((counts.sum(), self.size(self.one_of(3, 3, 20), 1)), self.one_of(*_FULL))
        # Tenths give exact ties, and near ones that depend on the rounding of each step.
        positions = self.one_of(positions, np.round(positions), np.round(positions, 1))
        return {"positions": positions, "node_counts": counts}

    def neighbors(self):
        call = self.clouds()
        (_, axes), dtype = call["positions"].shape, call["positions"].dtype
        counts = self.cloud_counts(len(call["node_counts"]))
        return call | {
            "queries": np.round(self.normal((counts.sum(), axes), dtype), 1),
            "query_counts": counts,
            "max_squared_distance": np.array(self.one_of(np.inf, np.inf, axes, axes / 10, 0), dtype),
            "k": self.size(self.one_of(20, 200), 1),
            "bipartite": self.one_of(False, True),
            "time_axis": self.one_of(-1, -1, int(self.rng.integers(axes))),
        }

    def farthest_points(self):
        call = self.clouds()
        return call | {
            "sample_counts": np.array([min(self.size(n, 1), n) for n in call["node_counts"]], np.int64)
        }

    def event_graph(self):
        """On a few pixels or timestamps, every event is a hot pixel's or in a burst."""
        counts = np.array([self.size(self.one_of(100, 700)) for _ in range(self.size(4))], np.int64)
        count, columns = counts.sum(), self.one_of(4, 3)
        rows = self.rng.integers(-1, self.one_of(12, 0, 3, 40), (count, columns))
        times = np.cumsum(self.rng.random(count) < self.one_of(0.5, 1, 0.02))
        rows[:, 2] = times - np.repeat(np.arange(len(counts)) * 9, counts) + self.one_of(0, 2**62, -(2**62))
        return {
            "events": rows,
            "node_counts": counts,
            "history": np.array(self.one_of(0, self.rng.integers(count + 1)), np.int32),
            "radius": np.array(self.one_of(3, 0.5, 5**0.5, 6), float),
            "scale": np.array(
                [self.one_of(1, 0.7), self.one_of(1, 2), self.one_of(0.1, 1, 2**-6, 1e-3)], float
            ),
            "k": self.size(self.one_of(20, 256), 1),
            "T": self.one_of(tf.float32, tf.float64),
        }


def _taps(grid):
    return (grid["degree"] + 1) ** len(grid["kernel_size"])


# How to draw each op's arguments, and its reference.
OPS = {
    "TfSplineBasis": (Draw.basis, spline.basis),
    "TfSplineBasisGrad": (Draw.basis_grad, spline.basis_grad),
    "TfSplineWeighting": (Draw.weighting, spline.weighting),
    "TfSplineWeightingGrad": (Draw.weighting_grad, spline.weighting_grad),
    "TfSplinePlan": (Draw.plan, spline.plan),
    "TfSplineConv": (Draw.conv, spline.conv),
    "TfSplineConvGrad": (Draw.conv_grad, spline.conv_grad),
    "TfSplineConvPseudoGrad": (Draw.conv_pseudo_grad, spline.conv_pseudo_grad),
    "TfSplineGaussianBasis": (Draw.gaussian_basis, gaussian.basis),
    "TfSplineGaussianBasisGrad": (Draw.gaussian_basis_grad, gaussian.basis_grad),
    "TfSplineStructuredConv": (Draw.structured_conv, gaussian.conv),
    "TfSplineStructuredConvGrad": (Draw.structured_conv_grad, gaussian.conv_grad),
    "TfSplineEdgeOffsets": (Draw.edge_offsets, graph.edge_offsets),
    "TfSplineCoarsen": (Draw.coarsen, graph.coarsen),
    "TfSplineGraclus": (Draw.graclus, graph.graclus),
    "TfSplineClusterMax": (Draw.cluster_max, graph.cluster_max),
    "TfSplineClusterMaxGrad": (Draw.cluster_max_grad, graph.cluster_max_grad),
    "TfSplineNeighbors": (Draw.neighbors, search.neighbors),
    "TfSplineFarthestPoints": (Draw.farthest_points, search.farthest_points),
    "TfSplineEventGraph": (Draw.event_graph, events.event_graph),
}
