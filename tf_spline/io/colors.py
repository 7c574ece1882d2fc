"""Colours that show labels and correspondences, the same in PLY files and in plots."""

import colorsys

import numpy as np
from numpy.typing import ArrayLike

from tf_spline.data.checks import numbers
from tf_spline.data.surfaces import checked_points

_TABLEAU_10 = "4e79a7 f28e2b 59a14f e15759 b07aa1 edc948 76b7b2 ff9da7 9c755f"  # Without its grey.
_FIRST_COLORS = [tuple(bytes.fromhex(color)) for color in _TABLEAU_10.split()]
_UNLABELLED = (190, 190, 190)
_GOLDEN_RATIO = 0.618034  # Steps of it keep the hues of nearby numbers apart.


def label_colors(labels: ArrayLike) -> np.ndarray:
    """Returns a fixed colour for each integer label. Negative labels, which mean unlabelled, are grey.

    Example:

    >>> tf_spline.io.label_colors([0, -1]).tolist()
    [[78, 121, 167], [190, 190, 190]]

    Args:
        labels: integers of any shape.

    Returns:
        uint8 red, green and blue, on a new last axis.
    """
    array = numbers("labels", labels)
    if array.dtype.kind == "f" and array.size:
        raise ValueError(f"`labels` must hold integers. Received dtype {array.dtype}.")
    distinct, index = np.unique(array, return_inverse=True)
    table = np.array([_color(int(label)) for label in distinct], np.uint8).reshape(-1, 3)
    return table[index.reshape(array.shape)]


def position_colors(vertices: ArrayLike) -> np.ndarray:
    """Returns colours that vary smoothly over a shape: red, green and blue rise along x, y and z.

    To show a correspondence, give a scan the colours `position_colors(reference)[predicted]`.

    Example:

    >>> tf_spline.io.position_colors([[0, 0, 0], [2, 1, 0]]).tolist()
    [[0, 0, 0], [255, 255, 0]]

    Args:
        vertices: `[N, 3]` positions.

    Returns:
        `[N, 3]` uint8.
    """
    points = checked_points("vertices", vertices)
    offsets = points - points.min(axis=0, initial=np.inf)
    return np.rint(255 * offsets / offsets.max(axis=0, initial=np.finfo(float).tiny)).astype(np.uint8)


def _color(label: int) -> tuple[int, ...]:
    if label < len(_FIRST_COLORS):
        return _UNLABELLED if label < 0 else _FIRST_COLORS[label]
    saturation, value = (0.9, 0.5, 0.75)[label % 3], (0.95, 0.6)[label % 2]
    return tuple(
        round(255 * each) for each in colorsys.hsv_to_rgb(label * _GOLDEN_RATIO % 1, saturation, value)
    )
