"""Pictures of kernels, graphs, shapes and scores. They need matplotlib, the `plot` extra.

Each function returns a new `matplotlib.figure.Figure`, and does not use pyplot: call its `savefig`.
"""

from tf_spline.plot.filter_grids import basis, filters
from tf_spline.plot.predictions import confusion_matrix, predicted_values, roc_curves
from tf_spline.plot.scores import accuracy_over_time, curves, geodesic_curve
from tf_spline.plot.shapes import mesh_errors, shape_labels
from tf_spline.plot.splines import pooling, spline_kernels
from tf_spline.plot.weight_bars import weights

__all__ = [
    "accuracy_over_time",
    "basis",
    "confusion_matrix",
    "curves",
    "filters",
    "geodesic_curve",
    "mesh_errors",
    "pooling",
    "predicted_values",
    "roc_curves",
    "shape_labels",
    "spline_kernels",
    "weights",
]
