"""Quality control: detects unusable scans and failed registrations."""

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes

from keras_models.preprocessing.template import template
from keras_models.preprocessing.volumes import Grid, Volume

_MIN_SIDE, _MAX_SIDE = 80, 600  # Of the field of view, in millimetres.
_MIN_TISSUE = 300  # Millilitres, which is less than a newborn's brain.
_SHELL = 4, 24  # Millimetres below the brain's surface.
_FOLD_SIGMAS = 2, 8
_MIN_MATCH = 0.28  # Real brains score over 0.4, and upside-down ones under 0.2.
_SCALES = 0.6, 1.3  # Of a brain's axes, against the template's.
_MIN_COVERED = 0.95  # The fraction of the registered template that the scan must reach.
_MIN_KEPT = 0.99  # The fraction of the brain that the output must hold.


def check_field_of_view(scan: Grid) -> None:
    """Refuses a slab or a wrong voxel size, before resampling allocates memory for it."""
    sides = voxel_sizes(scan.affine) * scan.shape
    if sides.min() < _MIN_SIDE or sides.max() > _MAX_SIDE:
        raise ValueError(
            f"it measures {' x '.join(f'{side:.4g}' for side in sides)} mm, but a scan of a whole brain has "
            f"sides of {_MIN_SIDE} to {_MAX_SIDE} mm. Check the voxel size in its header"
        )


def check_tissue(tissue: Volume) -> None:
    millilitres = tissue.array.sum() * voxel_sizes(tissue.affine).prod() / 1000
    if millilitres < _MIN_TISSUE:
        raise ValueError(f"it shows only {millilitres:.0f} ml of tissue, which is too little for a brain")


def match(image: Volume, transform: np.ndarray) -> float:
    """The correlation of the registered scan's cortical folds with the template's.

    Only a shell counts: any ellipsoid would match the outline, and enlarged ventricles would not match.
    """
    brain, depth, _ = template()
    moved = brain.with_data(image.resample(brain.grid.transformed(transform)).array)
    inside = depth.with_data(depth.array > _SHELL[0])
    shell = inside.array & (depth.array < _SHELL[1])

    def folds(volume: Volume) -> np.ndarray:
        """A difference of Gaussians, by normalised convolution within the brain."""
        masked = volume.with_data(volume.array * inside.array)
        fine, broad = (masked.blurred(s).array[shell] / inside.blurred(s).array[shell] for s in _FOLD_SIGMAS)
        return fine - broad

    with np.errstate(invalid="ignore"):
        return float(np.nan_to_num(np.corrcoef(folds(moved), folds(brain))[0, 1]))


def failure(brain: Volume, output: Grid, transform: np.ndarray, match: float) -> str | None:
    """Says what is wrong with a registration, if anything. `brain` is a mask on the scan's own grid."""
    depth = template().depth
    covered = brain.grid.fraction_inside(apply_affine(transform, depth.with_data(depth.array > 0).points()))
    scales = np.linalg.svd(transform[:3, :3], compute_uv=False) * np.sign(np.linalg.det(transform))
    if match < _MIN_MATCH:
        return (
            f"it matches the template by {match:.2f}, where {_MIN_MATCH} is needed. "
            "Check that it is a T1-weighted scan of a head, and that its orientation is right"
        )
    if scales.min() < _SCALES[0] or scales.max() > _SCALES[1]:
        return (
            f"its brain would be {scales.min():.2f} to {scales.max():.2f} times as wide as the template's. "
            "Check the voxel size in its header"
        )
    if covered < _MIN_COVERED:
        return f"the scan covers only {covered:.0%} of the brain"
    if (kept := output.fraction_inside(brain.points())) < _MIN_KEPT:
        return f"{1 - kept:.0%} of its brain lies outside the output's box"
    return None
