"""The quality-control picture of a preprocessed scan."""

import threading
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from keras_models.preprocessing.steps import Preprocessed
from tf_spline.plot.canvas import new_figure

# MNI coordinates of the slices along each axis, which show the ventricles, hippocampi and cerebellum.
_SLICES = ((-28, 6), (-56, -18), (-18, 14))
_MASK_COLOUR, _TEMPLATE_COLOUR = "#ff6e54", "#4fc3f7"
_DRAWING = threading.Lock()  # Matplotlib is not thread-safe.


def save_picture(scan: Preprocessed, path: Path) -> None:
    """Draws six slices, with the mask and the template outlined. The subject's left is on the left."""
    to_indices = np.linalg.inv(scan.head.affine)
    head, mask, outline = (
        _mosaic(part, to_indices) for part in (scan.head.array, scan.mask.array, scan.outline)
    )
    with _DRAWING:
        figure = new_figure(9, 9 * head.shape[0] / head.shape[1] + 0.3)
        figure.set_facecolor("black")
        axes = figure.subplots()
        axes.imshow(head, cmap="gray", vmin=0, vmax=1.3, origin="lower")
        axes.contour(outline, [0.5], colors=_TEMPLATE_COLOUR, linewidths=0.7)
        axes.contour(mask, [0.5], colors=_MASK_COLOUR, linewidths=0.7)
        axes.set_axis_off()
        title = f"{'FAILED, ' if scan.failure else ''}match {scan.match:.2f}; left is left"
        axes.set_title("brain mask", loc="left", color=_MASK_COLOUR)
        axes.set_title(title, color="white")
        axes.set_title("template", loc="right", color=_TEMPLATE_COLOUR)
        figure.savefig(path)


def _mosaic(array: np.ndarray, to_indices: np.ndarray) -> np.ndarray:
    """Two rows of a sagittal, a coronal and an axial slice."""
    height = max(array.shape)
    rows = []
    for point in zip(*_SLICES, strict=True):
        indices = apply_affine(to_indices, point).round().astype(int)
        tiles = [array.take(index, axis).T for axis, index in enumerate(indices)]
        gaps = [height - len(tile) for tile in tiles]
        rows.append([np.pad(t, ((g // 2, g - g // 2), (0, 0))) for t, g in zip(tiles, gaps, strict=True)])
    return np.block(rows).astype(np.float32)
