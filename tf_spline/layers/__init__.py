"""Keras layers."""

from tf_spline.layers.coordinates import Cartesian, Degree
from tf_spline.layers.event_graph import EventGraph
from tf_spline.layers.gaussian_basis import GaussianBasis1D, GaussianBasis2D, GaussianBasis3D
from tf_spline.layers.global_pool import GlobalGraphPool
from tf_spline.layers.grid_pool import GridPool
from tf_spline.layers.local_frame import LocalFrame
from tf_spline.layers.neighbor_graphs import KNNGraph, RadiusGraph
from tf_spline.layers.node_degree import NodeDegree
from tf_spline.layers.normalization import GraphNormalization
from tf_spline.layers.point_hierarchy import FarthestPointPool, KNNInterpolate
from tf_spline.layers.point_pair import PointPair
from tf_spline.layers.point_sample import FarthestPointSample
from tf_spline.layers.pooling import GraclusPool, Unpool, VoxelPool
from tf_spline.layers.radial_coordinates import Distance, Polar, Spherical
from tf_spline.layers.response_normalization import LocalResponseNormalization
from tf_spline.layers.shape_features import ShapeFeatures
from tf_spline.layers.spline_conv import SplineConv
from tf_spline.layers.spline_parts import SplineBasis, SplineWeighting
from tf_spline.layers.structured_conv import StructuredConv1D, StructuredConv2D, StructuredConv3D
from tf_spline.layers.transforms import NormalizeScale, RandomJitter, RandomRotate, RandomScale

__all__ = [
    "Cartesian",
    "Degree",
    "Distance",
    "EventGraph",
    "FarthestPointPool",
    "FarthestPointSample",
    "GaussianBasis1D",
    "GaussianBasis2D",
    "GaussianBasis3D",
    "GlobalGraphPool",
    "GraclusPool",
    "GraphNormalization",
    "GridPool",
    "KNNGraph",
    "KNNInterpolate",
    "LocalFrame",
    "LocalResponseNormalization",
    "NodeDegree",
    "NormalizeScale",
    "PointPair",
    "Polar",
    "RadiusGraph",
    "RandomJitter",
    "RandomRotate",
    "RandomScale",
    "ShapeFeatures",
    "Spherical",
    "SplineBasis",
    "SplineConv",
    "SplineWeighting",
    "StructuredConv1D",
    "StructuredConv2D",
    "StructuredConv3D",
    "Unpool",
    "VoxelPool",
]
