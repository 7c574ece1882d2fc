"""From one raw scan to a normalised brain in MNI space.

The bias field, the transform and a head's mask are estimated on an upright 2 mm copy, so that they cost the
same and come out alike however the scan is stored. The scan itself is interpolated once, at the end.
"""

from typing import NamedTuple

import numpy as np

from keras_models.preprocessing import quality, registration
from keras_models.preprocessing.bias import log_bias_field
from keras_models.preprocessing.extraction import brain_mask, is_stripped, template_depth, white_level
from keras_models.preprocessing.settings import Settings
from keras_models.preprocessing.volumes import Volume, filled, largest_part

_WORKING_VOXEL = 2
_CROP_MARGIN = 10  # Voxels.
_BRAIN_HEIGHT, _HEAD_HEIGHT = 140, 190  # Millimetres from the top of the head.
# As shares of the scan's bright end.
_TISSUE, _FLUID = 0.15, 0.03


class Preprocessed(NamedTuple):
    head: Volume  # Corrected and normalised, but not masked. This and `mask` are on the output grid.
    mask: Volume
    scan_mask: Volume  # On the scan's own grid.
    transform: np.ndarray  # From the output's millimetres to the scan's.
    outline: np.ndarray  # The registered template's brain, on the output grid.
    stripped: bool
    match: float
    failure: str | None


def preprocess(scan: Volume, settings: Settings) -> Preprocessed:
    """Raises `ValueError` for what cannot be a head. A failed registration is returned, to be looked at."""
    quality.check_field_of_view(scan.grid)
    scan = _from_zero_to_one(scan)
    image, tissue = _cropped_head(scan.averaged_on(scan.grid.upright(_WORKING_VOXEL)))

    bias = log_bias_field(image, tissue.array)
    rough_centre = _top(tissue, _BRAIN_HEIGHT).points().mean(axis=0)
    transform = registration.register(_corrected(image, bias), rough_centre)
    depth = template_depth(image.grid, transform)
    stripped = is_stripped(image.array > _FLUID, depth)
    if stripped:  # Whoever stripped it has chosen its mask.
        brain = scan.holding(filled(largest_part(scan.array > _FLUID)))
    else:
        # Scalp and neck have swayed both estimates, so both are made again without them.
        bias = log_bias_field(image, tissue.array & (depth > 0))
        brain = image.holding(brain_mask(_corrected(image, bias), depth))
        transform = registration.refine(_corrected(image.holding(image.array * brain.array), bias), transform)

    placement = registration.rigid_part(transform) if settings.registration == "rigid" else transform
    grid = settings.grid.moved(placement)
    mask = brain.mask_on(grid)
    head = _corrected(scan.averaged_on(grid, order=3), bias.on(grid)).array.clip(0)
    scan_mask = scan.holding(brain.mask_on(scan.grid))
    match = quality.match(_corrected(image, bias), transform)
    return Preprocessed(
        head=Volume(head / white_level(head[mask]), settings.affine),
        mask=Volume(mask, settings.affine),
        scan_mask=scan_mask,
        transform=placement,
        outline=template_depth(grid, transform) > 0,
        stripped=stripped,
        match=match,
        failure=quality.failure(scan_mask, grid, transform, match),
    )


def _from_zero_to_one(scan: Volume) -> Volume:
    """Puts air at 0 and the bright end at 1. Air fills more than a fifth of even a tightly cropped scan."""
    values = scan.array - np.percentile(scan.array, 20)
    bright = values[values > max(values.mean(), 0)]
    if bright.size == 0:
        raise ValueError("it is blank")
    values /= np.percentile(bright, 98)
    if np.sum(values < -_TISSUE) > 0.1 * np.sum(values > _TISSUE):
        raise ValueError("its background is not its darkest part. If it was standardised, give the original")
    return scan.holding(values.clip(0))


def _cropped_head(image: Volume) -> tuple[Volume, Volume]:
    """Cuts away the air and the shoulders. Returns the rest, and the mask of its tissue."""
    # The blur joins the brain to the scalp across the dark skull, but leaves out markers and ghosts.
    tissue = image.holding((image.array > _TISSUE) & largest_part(image.blurred(6).array > _TISSUE / 2))
    quality.check_tissue(tissue)
    tissue = _top(tissue, _HEAD_HEIGHT)
    return image.cropped(tissue.array, _CROP_MARGIN), tissue.cropped(tissue.array, _CROP_MARGIN)


def _top(mask: Volume, height: float) -> Volume:
    """The highest `height` millimetres of a mask on the working grid."""
    levels = np.arange(mask.array.shape[2]) * _WORKING_VOXEL
    return mask.holding(mask.array & (levels > levels[mask.array.any(axis=(0, 1))].max() - height))


def _corrected(image: Volume, log_bias: Volume) -> Volume:
    return image.holding(image.array / np.exp(log_bias.array))
