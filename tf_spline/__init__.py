"""Continuous convolution kernels for TensorFlow and Keras 3."""

from tf_spline import data, distribute, io, layers, metrics, ops, plot
from tf_spline.data import Graph
from tf_spline.export import export_portable

__version__ = "0.1.0"
__all__ = ["Graph", "data", "distribute", "export_portable", "io", "layers", "metrics", "ops", "plot"]
