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
from keras_models.preprocessing.volumes import Grid, Volume, filled, largest_part

_WORKING_VOXEL = 2
_CROP_MARGIN = 10  # Voxels.
_BRAIN_HEIGHT = 140  # Millimetres from the top of the head, below which lie jaw and neck.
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
    image = scan.averaged_on(scan.grid.upright(_WORKING_VOXEL))
    # The blur joins the brain to the scalp across the dark skull, but leaves out markers and ghosts.
    tissue = (image.array > _TISSUE) & largest_part(image.blurred(6).array > _TISSUE / 2)
    quality.check_tissue(image.holding(tissue))
    image, tissue = (image.holding(part).cropped(tissue, _CROP_MARGIN) for part in (image.array, tissue))

    bias = log_bias_field(image, tissue.array)
    transform = registration.register(_corrected(image, bias), _rough_centre(tissue))
    depth = template_depth(image.grid, transform)
    stripped = is_stripped(image.array > _FLUID, depth)
    if stripped:  # Whoever stripped it has chosen its mask.
        brain = scan.holding(filled(largest_part(scan.array > _FLUID)))
    else:
        # Scalp and neck have swayed both estimates, so both are made again without them.
        brain = image.holding(brain_mask(_corrected(image, bias), depth))
        bias = log_bias_field(image, brain.array & tissue.array)
        transform = registration.refine(_corrected(image.holding(image.array * brain.array), bias), transform)

    placement = registration.rigid_part(transform) if settings.registration == "rigid" else transform
    grid = Grid(settings.shape, settings.affine).moved(placement)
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
        raise ValueError(
            "much of it is darker than its background. Give the scan as it was before standardising"
        )
    return scan.holding(values.clip(0))


def _rough_centre(tissue: Volume) -> np.ndarray:
    points = tissue.points()
    return points[points[:, 2] > points[:, 2].max() - _BRAIN_HEIGHT].mean(axis=0)


def _corrected(image: Volume, log_bias: Volume) -> Volume:
    return image.holding(image.array / np.exp(log_bias.array))
