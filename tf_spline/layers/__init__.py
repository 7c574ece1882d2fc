"""Keras layers."""

from tf_spline.layers.coordinates import Cartesian, Degree
from tf_spline.layers.global_pool import GlobalGraphPool
from tf_spline.layers.normalization import GraphNormalization

__all__ = ["Cartesian", "Degree", "GlobalGraphPool", "GraphNormalization"]
