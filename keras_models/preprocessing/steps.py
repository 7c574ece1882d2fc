"""Preprocesses one raw scan into a normalised brain in MNI space.

The brain is found on an upright 2 mm copy. Its bias field and mask are then estimated in MNI space, from the
brain alone, so that they come out alike however the scan is stored, and whether or not it has a skull. The
scan itself is interpolated once, at the end.
"""

from typing import NamedTuple

import numpy as np
from nibabel.affines import from_matvec

from keras_models.preprocessing import quality, registration
from keras_models.preprocessing.extraction import brain_mask, log_bias_field, white_level
from keras_models.preprocessing.settings import Settings
from keras_models.preprocessing.template import template
from keras_models.preprocessing.volumes import Grid, Volume, largest_component

# Caches and run folders record this, since a model fits only the method that it was trained on.
METHOD_VERSION = 2

_WORKING_VOXEL = 2
_CROP_MARGIN = 10  # Voxels.
_BRAIN_HEIGHT, _HEAD_HEIGHT = 140, 190  # Millimetres from the top of the head.
_TISSUE = 0.15  # The threshold, on intensities scaled from 0 to 1.
_MNI_MARGIN = 5  # Voxels around the template's grid, into which a brain may reach.
_CORE_DEPTH = 2  # Millimetres below the template's surface.
_DARKEST_TISSUE = 0.25  # In units of white matter's brightness.


class Preprocessed(NamedTuple):
    head: Volume  # Corrected and normalised, but not masked. This and `mask` are on the output grid.
    mask: Volume
    scan_mask: Volume  # On the scan's own grid.
    transform: np.ndarray  # From the output's millimetres to the scan's.
    outline: np.ndarray  # The registered template's brain, on the output grid.
    match: float
    failure: str | None


def preprocess(scan: Volume, settings: Settings) -> Preprocessed:
    """Raises `ValueError` for what cannot be a head. A failed registration is returned, for inspection."""
    quality.check_field_of_view(scan.grid)
    scan = _normalised(scan)
    image, tissue = _cropped_head(scan.resample_antialiased(scan.grid.upright(_WORKING_VOXEL)))

    rough_centre = _top(tissue, _BRAIN_HEIGHT).points().mean(axis=0)
    transform = registration.register(_corrected(image, log_bias_field(image, tissue.array)), rough_centre)
    # Scalp and neck, or another tool's mask, have biased that transform, so refine it on the brain alone.
    bias, brain = _bias_and_brain(scan, transform)
    image = _corrected(image, bias)
    masked = image.with_data(image.array * brain.resample_mask(image.grid))
    transform = registration.refine(masked, transform)
    bias, brain = _bias_and_brain(scan, transform)

    placement = registration.rigid_part(transform) if settings.registration == "rigid" else transform
    grid = settings.grid.transformed(placement)
    mask = brain.resample_mask(grid)
    head = _corrected(scan.resample_antialiased(grid, order=3), bias).array.clip(0)
    scan_mask = scan.with_data(brain.resample_mask(scan.grid))
    match = quality.match(image, transform)
    return Preprocessed(
        head=Volume(head / white_level(head[mask]), settings.affine),
        mask=Volume(mask, settings.affine),
        scan_mask=scan_mask,
        transform=placement,
        outline=template().depth.resample(grid.transformed(np.linalg.inv(transform))).array > 0,
        match=match,
        failure=quality.failure(scan_mask, grid, transform, match),
    )


def _bias_and_brain(scan: Volume, transform: np.ndarray) -> tuple[Volume, Volume]:
    """The logarithm of the bias field, and the brain's mask, both estimated in MNI space."""
    depth, affine = template().depth
    depth = np.pad(depth, _MNI_MARGIN, constant_values=depth.min())
    mni = Grid(depth.shape, affine @ from_matvec(np.eye(3), [-_MNI_MARGIN] * 3))
    placed = mni.transformed(transform)
    image = Volume(scan.resample_antialiased(placed, order=3).array, mni.affine)
    inside = depth > _CORE_DEPTH
    bias = log_bias_field(image, inside & (image.array > _DARKEST_TISSUE * white_level(image.array[inside])))
    brain = brain_mask(_corrected(image, bias), depth)
    return Volume(bias.array, placed.affine), Volume(brain, placed.affine)


def _normalised(scan: Volume) -> Volume:
    """Scales air to 0 and bright tissue to 1. Air fills more than a fifth of even a tightly cropped scan."""
    values = scan.array - np.percentile(scan.array, 20)
    bright = values[values > max(values.mean(), 0)]
    if bright.size == 0:
        raise ValueError("it is blank")
    values /= np.percentile(bright, 98)
    if np.sum(values < -_TISSUE) > 0.1 * np.sum(values > _TISSUE):
        raise ValueError("its background is not its darkest part. If it was standardised, give the original")
    return scan.with_data(values.clip(0))


def _cropped_head(image: Volume) -> tuple[Volume, Volume]:
    """Crops away the air and the shoulders. Returns the head and its tissue mask."""
    # The blur joins the brain to the scalp across the dark skull, but leaves out markers and ghosts.
    head = largest_component(image.blurred(6).array > _TISSUE / 2)
    tissue = image.with_data(head & (image.array > _TISSUE))
    quality.check_tissue(tissue)
    tissue = _top(tissue, _HEAD_HEIGHT)
    return image.cropped(tissue.array, _CROP_MARGIN), tissue.cropped(tissue.array, _CROP_MARGIN)


def _top(mask: Volume, height: float) -> Volume:
    """The highest `height` millimetres of a mask on the working grid."""
    levels = np.arange(mask.array.shape[2]) * _WORKING_VOXEL
    return mask.with_data(mask.array & (levels > levels[mask.array.any(axis=(0, 1))].max() - height))


def _corrected(image: Volume, log_bias: Volume) -> Volume:
    return image.with_data(image.array / np.exp(log_bias.resample(image.grid).array))
