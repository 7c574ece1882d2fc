"""Seeded inputs for the spline convolution."""

import math

import numpy as np

from tests.support import spline_reference
from tests.support.checks import assert_agree
from tf_spline.ops import spline_conv

AGGREGATIONS = ["sum", "mean", "max"]


class Case:
    def __init__(self, rng, nodes=30, edges=120, channels=(5, 7), kernel_size=(4, 5), signals=(), **options):
        self.options = {
            "kernel_size": kernel_size,
            "is_open_spline": [True] * len(kernel_size),
            "degree": 1,
            "aggregation": "sum",
            "num_targets": nodes,
        } | options
        self.edges = rng.integers(0, (nodes, self.options["num_targets"]), (edges, 2))
        # Away from the knots, where float32 may pick the next cell and so another one-sided derivative.
        pseudo = (rng.integers(0, 840, (edges, len(kernel_size))) + rng.uniform(0.1, 0.9, (edges, 1))) / 840
        turns = rng.integers(-1, 2, pseudo.shape) * ~np.array(self.options["is_open_spline"])
        weight = rng.normal(size=(math.prod(kernel_size), *channels))
        self.arrays = [rng.normal(size=(*signals, nodes, channels[0])), weight, pseudo + turns]

    def ours(self, x, weight, pseudo):
        return spline_conv(x, self.edges, pseudo, weight, **self.options)

    def reference(self, x, weight, pseudo):
        return spline_reference.spline_conv(x, self.edges, pseudo, weight, **self.options)

    def check(self, dtype="float64", **options):
        assert_agree(self.ours, self.reference, self.arrays, dtype, **options)
