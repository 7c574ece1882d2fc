"""Keras layers."""

from tf_spline.layers.coordinates import Cartesian, Degree
from tf_spline.layers.global_pool import GlobalGraphPool
from tf_spline.layers.normalization import GraphNormalization
from tf_spline.layers.spline_conv import SplineConv
from tf_spline.layers.spline_parts import SplineBasis, SplineWeighting

__all__ = [
    "Cartesian",
    "Degree",
    "GlobalGraphPool",
    "GraphNormalization",
    "SplineBasis",
    "SplineConv",
    "SplineWeighting",
]
