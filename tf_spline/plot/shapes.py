"""Meshes and point clouds, coloured by label or by error.

The views are orthographic, and drawn from back to front (the painter's algorithm).
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from tf_spline.data.checks import numbers
from tf_spline.data.surfaces import area_vectors, checked_mesh
from tf_spline.extras import needs_extra
from tf_spline.io.colors import label_colors
from tf_spline.plot.canvas import escape_mathtext, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# For each vertical axis, the directions right, up and towards the viewer in the front view.
_FRONT_VIEWS = {"y": np.eye(3), "z": np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])}
_TURNS = {
    "front": np.eye(3),
    "side": np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]]),
    "back": np.diag([-1, 1, -1]),
}
_MAX_POINTS = 200_000  # More would hide each other.
_MAX_LEGEND, _LEGEND_ROWS = 40, 20


def shape_labels(
    vertices: ArrayLike,
    faces: ArrayLike | None,
    labels: ArrayLike,
    classes: Sequence[str] | None = None,
    per_face: bool | None = None,
    up: str = "y",
) -> "Figure":
    """Draws a labelled mesh or point cloud from the front, the side and the back.

    >>> figure = tf_spline.plot.shape_labels(np.eye(3), [[0, 1, 2]], [0, 0, 1], classes=["arm", "leg"])
    >>> [text.get_text() for text in figure.legends[0].get_texts()]
    ['arm', 'leg']

    The colours are those of `tf_spline.io.label_colors`. Up to 40 labels get a legend.

    Args:
        vertices: `[N, 3]` positions.
        faces: `[F, 3]` vertex numbers. None, or no rows, for a point cloud.
        labels: an integer for each vertex or for each face. A negative one means unlabelled.
        classes: the name of each label, counted from 0.
        per_face: whether the labels are the faces'. By default their number tells, and vertices win a tie.
        up: the vertical axis, `"y"` or `"z"`.
    """
    with needs_extra("plot"):
        from matplotlib.patches import Patch

    points, triangles = checked_mesh(vertices, faces)
    ids = numbers("labels", labels)
    per_face = _is_per_face(ids, len(points), len(triangles), per_face)
    colours, present = label_colors(ids) / 255, np.unique(np.maximum(ids.astype(np.int64), -1))
    if up not in _FRONT_VIEWS:
        raise ValueError(f"up must be 'y' or 'z', got {up!r}")
    if classes is not None and present[-1] >= len(classes):
        raise ValueError(f"expected a name for label {present[-1]}, got {len(classes)} classes")

    figure = new_figure(11, 5)
    upright = (points - points.mean(axis=0)) @ _FRONT_VIEWS[up].T
    widths = np.ptp(upright, axis=0)[[0, 2, 0]]
    views = figure.subplots(1, 3, sharey=True, width_ratios=widths + (0.02 * widths.max() or 1))  # One scale.
    for axes, (title, turn) in zip(views, _TURNS.items(), strict=True):
        turned = upright @ turn.T
        if len(triangles):
            _draw_mesh(axes, turned, triangles, colours if per_face else colours[triangles])
        else:
            _draw_cloud(axes, turned, colours)
        _finish_view(axes, title)
    if len(present) <= _MAX_LEGEND:
        names = [
            "unlabelled" if id_ < 0 else str(id_ if classes is None else classes[id_]) for id_ in present
        ]
        figure.legend(
            [Patch(color=colour) for colour in label_colors(present) / 255],
            map(escape_mathtext, names),
            loc="outside right center",
            ncols=-(-len(names) // _LEGEND_ROWS),
            frameon=False,
        )
    return figure


def mesh_errors(vertices: ArrayLike, faces: ArrayLike, errors: ArrayLike, max_error: float = 0.1) -> "Figure":
    """Draws a mesh from the front and the back, with y up, and colours it by its vertices' errors.

    >>> figure = tf_spline.plot.mesh_errors(np.eye(3), [[0, 1, 2]], errors=[0, 0, 0.05])
    >>> [axes.get_title() for axes in figure.axes[:2]]
    ['front', 'back']

    A triangle takes its worst corner's colour, so that a single wrong vertex shows.

    Args:
        vertices: `[V, 3]` positions.
        faces: `[F, 3]` vertex numbers. With no rows, the points are drawn.
        errors: `[V]`. Where they are 0, the surface is white.
        max_error: The end of the colour scale. Larger errors get its last colour.
    """
    with needs_extra("plot"):
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import Normalize

    (points, triangles), values = checked_mesh(vertices, faces), np.asarray(errors, float)
    if values.shape != (len(points),):
        raise ValueError(
            f"expected vertices [V, 3] and errors [V], got shapes {points.shape} and {values.shape}"
        )
    worst = np.minimum(values[triangles].max(axis=1) if len(triangles) else values, max_error)
    scale = ScalarMappable(Normalize(0, max_error), "YlOrRd")
    colours = np.where(worst[:, None] > 0, scale.to_rgba(worst)[:, :3], 1)

    figure = new_figure(8, 6)
    views = figure.subplots(1, 2)
    for axes, title in zip(views, ("front", "back"), strict=True):
        if len(triangles):
            _draw_mesh(axes, points @ _TURNS[title].T, triangles, colours)
        else:
            _draw_cloud(axes, points @ _TURNS[title].T, 0.9 * colours)
        _finish_view(axes, title)
    figure.colorbar(scale, ax=views, label="geodesic error", shrink=0.6, extend="max")
    return figure


def _is_per_face(labels: np.ndarray, num_vertices: int, num_faces: int, per_face: bool | None) -> bool:
    counts = {False: num_vertices, True: num_faces}
    fitting = [
        kind for kind, count in counts.items() if labels.shape == (count,) and per_face in (None, kind)
    ]
    if not fitting or not labels.size:
        raise ValueError(
            f"expected a label for each of {num_vertices} vertices or {num_faces} faces, "
            f"got shape {labels.shape} with per_face={per_face}"
        )
    return fitting[0]


def _draw_mesh(axes: "Axes", points: np.ndarray, triangles: np.ndarray, colours: np.ndarray) -> None:
    """Draws a view along z. `colours` is `[F, 3]` for the triangles, or `[F, 3, 3]` for their corners."""
    from matplotlib.collections import PolyCollection

    normals = area_vectors(points, triangles)
    facing = np.abs(normals[:, 2]) / np.maximum(np.linalg.norm(normals, axis=1), np.finfo(float).tiny)
    order = np.argsort(points[triangles, 2].sum(axis=1))
    outlines = points[triangles[order], :2]
    shaded = colours.reshape(len(triangles), -1, 3)[order] * (0.45 + 0.5 * facing[order, None, None])
    if colours.ndim == 3:
        outlines, is_drawn = _split_at_corners(outlines, (shaded != shaded[:, :1]).any(axis=(1, 2)))
        shaded = shaded[is_drawn]
    axes.add_collection(PolyCollection(list(outlines), color=shaded.reshape(-1, 3), linewidths=0.2))


def _split_at_corners(triangles: np.ndarray, is_mixed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cuts each mixed triangle into a quadrilateral per corner. Also returns which corners got a polygon."""
    centres = np.broadcast_to(triangles.mean(axis=1, keepdims=True), triangles.shape)
    after, before = ((triangles + np.roll(triangles, shift, axis=1)) / 2 for shift in (-1, 1))
    polygons = np.stack([triangles, after, centres, before], axis=2)
    polygons[~is_mixed, 0] = triangles[~is_mixed][:, [0, 1, 2, 2]]
    is_drawn = is_mixed[:, None] | (np.arange(3) == 0)
    return polygons[is_drawn], is_drawn


def _draw_cloud(axes: "Axes", points: np.ndarray, colours: np.ndarray) -> None:
    """Draws a view along z, with the far points darker."""
    chosen = np.random.default_rng(0).permutation(len(points))[:_MAX_POINTS]
    order = chosen[np.argsort(points[chosen, 2])]
    shaded = colours[order] * np.linspace(0.7, 1, len(order))[:, None]
    x, y, _ = points[order].T
    axes.scatter(x, y, s=np.clip(20_000 / len(order), 0.5, 30), c=shaded, linewidths=0)


def _finish_view(axes: "Axes", title: str) -> None:
    axes.autoscale()
    axes.set(title=title, aspect="equal")
    axes.set_axis_off()
