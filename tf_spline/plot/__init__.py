"""Pictures of structured receptive fields. They need matplotlib, the `plot` extra.

Each function returns a new `matplotlib.figure.Figure`, and leaves pyplot alone: call its `savefig`.
"""

from tf_spline.plot.filter_grids import basis, filters
from tf_spline.plot.weight_bars import weights

__all__ = ["basis", "filters", "weights"]
