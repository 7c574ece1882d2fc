"""How well a model does: over the epochs, and over a surface."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from tf_spline import metrics
from tf_spline.data.graph import node_ids
from tf_spline.extras import needs_extra
from tf_spline.plot.canvas import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def curves(history: Mapping[str, Sequence[float]]) -> "Figure":
    """Draws each quantity of a Keras `History.history` over the epochs, with its `val_` twin if it has one.

    >>> figure = tf_spline.plot.curves({"loss": [0.9, 0.4], "val_loss": [0.8, 0.5], "accuracy": [0.6, 0.9]})
    >>> [axes.get_title() for axes in figure.axes]
    ['loss', 'accuracy']
    """
    names = list(dict.fromkeys(name.removeprefix("val_") for name in history))
    if not names:
        raise ValueError(f"expected a history of at least one quantity, got {history!r}")
    figure = new_figure(4 * len(names), 3)
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        for key, label in ((name, "training"), (f"val_{name}", "validation")):
            if key in history:
                epochs = np.arange(1, len(history[key]) + 1)
                axes.plot(epochs, history[key], marker="." if len(epochs) <= 50 else "", label=label)
        axes.set(title=name, xlabel="epoch")
        axes.locator_params("x", integer=True, min_n_ticks=1)
        axes.grid(color="0.9")
        axes.legend(frameon=False)
    return figure


def geodesic_curve(errors: ArrayLike, max_radius: float = 0.1) -> "Figure":
    """Draws the share of matches within each radius, from what `tf_spline.metrics.geodesic_errors` returns.

    >>> tf_spline.plot.geodesic_curve([0.0, 0.0, 0.01, 0.3]).axes[0].get_title()
    '50.00% exact'
    """
    radii = np.linspace(0, max_radius, 201)
    percent = 100 * metrics.geodesic_curve(errors, radii)
    figure = new_figure(5, 3.5)
    axes = figure.add_subplot(title=f"{percent[0]:.2f}% exact", xlim=(0, max_radius))
    axes.plot(radii, percent)
    axes.set(xlabel="geodesic error", ylabel="matches within it (%)")
    axes.ticklabel_format(useOffset=False)
    axes.grid(color="0.9")
    return figure


def mesh_errors(vertices: ArrayLike, faces: ArrayLike, errors: ArrayLike, max_error: float = 0.1) -> "Figure":
    """Draws a mesh from the front and the back, with y up, and colours it by its vertices' errors.

    >>> figure = tf_spline.plot.mesh_errors(np.eye(3), [[0, 1, 2]], errors=[0, 0, 0.05])
    >>> [axes.get_title() for axes in figure.axes[:2]]
    ['front', 'back']

    A triangle takes its worst corner's colour, so that a single wrong vertex shows.

    Args:
        vertices, faces: `[V, 3]` and `[F, 3]`.
        errors: `[V]`. Where they are 0, the surface is white.
        max_error: The end of the colour scale. Larger errors get its last colour.
    """
    with needs_extra("plot"):
        from matplotlib.cm import ScalarMappable
        from matplotlib.collections import PolyCollection
        from matplotlib.colors import Normalize

    points, values = np.asarray(vertices, float), np.asarray(errors, float)
    if values.ndim != 1 or points.shape != (len(values), 3):
        raise ValueError(
            f"expected vertices [V, 3] and errors [V], got shapes {points.shape} and {values.shape}"
        )
    triangles = node_ids("faces", faces, width=3, num_nodes=len(points))
    corners, worst = points[triangles], np.minimum(values[triangles].max(axis=1), max_error)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = np.abs(normals[:, 2]) / np.maximum(np.linalg.norm(normals, axis=1), np.finfo(float).tiny)
    scale = ScalarMappable(Normalize(0, max_error), "YlOrRd")
    colours = np.where(worst[:, None] > 0, scale.to_rgba(worst)[:, :3], 1) * (0.45 + 0.5 * facing[:, None])

    figure = new_figure(8, 6)
    views = figure.subplots(1, 2)
    for axes, title, side in zip(views, ("front", "back"), (1, -1), strict=True):
        far_first = np.argsort(side * corners[:, :, 2].sum(axis=1))
        outlines = corners[far_first, :, :2] * [side, 1]
        axes.add_collection(PolyCollection(outlines, color=colours[far_first], linewidths=0.2))
        axes.autoscale()
        axes.set(title=title, aspect="equal")
        axes.set_axis_off()
    figure.colorbar(scale, ax=views, label="geodesic error", shrink=0.6, extend="max")
    return figure
