"""Continuous convolution kernels for TensorFlow and Keras 3."""

from tf_spline import backend  # noqa: F401  Checks the backend before any other import.

# isort: split
from tf_spline import data, distribute, io, layers, metrics, ops, plot
from tf_spline.data import Graph
from tf_spline.export import export_portable
from tf_spline.graph_model import GraphModel
from tf_spline.stream import EventStream

__version__ = "0.2.0.dev0"
__all__ = [
    "EventStream",
    "Graph",
    "GraphModel",
    "data",
    "distribute",
    "export_portable",
    "io",
    "layers",
    "metrics",
    "ops",
    "plot",
]
