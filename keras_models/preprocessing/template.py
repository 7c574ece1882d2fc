"""The brain that scans are registered to: ICBM 152, nonlinear symmetric 2009a, which nilearn ships."""

import functools
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from keras_models.preprocessing.settings import Settings
from keras_models.preprocessing.volumes import Volume, fill_holes


class Template(NamedTuple):
    brain: Volume  # T1-weighted, at 2 mm.
    depth: Volume  # Signed distance to the brain's surface in millimetres, positive inside.
    centre: np.ndarray


@functools.cache
def template() -> Template:
    from nilearn.datasets import load_mni152_template  # It takes seconds to import.

    image = load_mni152_template(resolution=1)
    fine = Volume(image.get_fdata(dtype=np.float32), image.affine)
    grid = Settings(voxel_size=2).grid
    mask = fill_holes(fine.with_data(fine.array > 0.2).resample_mask(grid))
    # The surface is half a voxel closer than the nearest voxel across it.
    inward, outward = (ndimage.distance_transform_edt(side, sampling=2) - 1 for side in (mask, ~mask))
    depth = Volume(np.where(mask, inward, -outward).astype(np.float32), grid.affine)
    return Template(
        fine.resample_antialiased(grid), depth, apply_affine(grid.affine, ndimage.center_of_mass(mask))
    )
