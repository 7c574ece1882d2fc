"""3-D arrays with a voxel-to-world affine, and resampling between grids."""

import itertools
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np
import SimpleITK as sitk
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage


class Grid(NamedTuple):
    shape: tuple[int, ...]
    affine: np.ndarray  # From voxel indices to RAS millimetres.

    def transformed(self, transform: np.ndarray) -> "Grid":
        """The same voxels, moved by a 4 x 4 transform of world coordinates."""
        return Grid(self.shape, transform @ self.affine)

    def fraction_inside(self, points: np.ndarray) -> float:
        """The fraction of `points [N, 3]` that lie inside the grid."""
        indices = apply_affine(np.linalg.inv(self.affine), points) + 0.5
        return float(np.all((indices >= 0) & (indices <= self.shape), axis=1).mean())

    def upright(self, voxel_size: float) -> "Grid":
        """An axis-aligned, isotropic grid in RAS order that covers this one."""
        corners = apply_affine(self.affine, list(itertools.product(*[(0, n - 1) for n in self.shape])))
        low, high = corners.min(axis=0), corners.max(axis=0)
        steps = np.round((high - low) / voxel_size).astype(int)
        origin = (low + high - steps * voxel_size) / 2
        return Grid(tuple((steps + 1).tolist()), from_matvec(np.eye(3) * voxel_size, origin))


class Volume(NamedTuple):
    array: np.ndarray
    affine: np.ndarray

    @property
    def grid(self) -> Grid:
        return Grid(self.array.shape, self.affine)

    def with_data(self, array: np.ndarray) -> "Volume":
        """Other values on the same grid."""
        return Volume(array, self.affine)

    def points(self) -> np.ndarray:
        """The coordinates `[N, 3]` of this mask's voxels."""
        return apply_affine(self.affine, np.argwhere(self.array))

    def blurred(self, sigma: float | np.ndarray) -> "Volume":
        """Smoothed by a Gaussian of `sigma` millimetres."""
        sigmas = sigma / voxel_sizes(self.affine)
        return self.with_data(ndimage.gaussian_filter(self.array, sigmas, output=np.float32, mode="constant"))

    def resample(self, grid: Grid, order: int = 1) -> "Volume":
        """Interpolated at the voxels of `grid` by a spline of this order, and 0 outside the volume."""
        indices = np.linalg.solve(self.affine, grid.affine)
        array = ndimage.affine_transform(
            self.array, indices, output_shape=grid.shape, output=np.float32, order=order, mode="grid-constant"
        )
        return Volume(array, grid.affine)

    def resample_antialiased(self, grid: Grid, order: int = 1) -> "Volume":
        """Like `resample`, with a low-pass filter first if the new voxels are larger."""
        excess = voxel_sizes(grid.affine).min() ** 2 - voxel_sizes(self.affine) ** 2
        return self.blurred(np.sqrt(excess.clip(0)) / 2.355).resample(grid, order)  # FWHM to sigma.

    def resample_mask(self, grid: Grid) -> np.ndarray:
        """Which voxels of `grid` lie within this mask."""
        return self.resample(grid).array > 0.5

    def cropped(self, mask: np.ndarray, margin: int) -> "Volume":
        """Cropped to the bounding box of `mask`, plus `margin` voxels."""
        (box,) = ndimage.find_objects(mask.astype(np.uint8))
        box = tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in box)
        return Volume(self.array[box], self.affine @ from_matvec(np.eye(3), [side.start for side in box]))

    def save(self, path: Path, space: str) -> None:
        """Writes a NIfTI file. `space` names its coordinates, as "mni" or "scanner" do."""
        array = self.array.astype(np.uint8 if self.array.dtype == bool else np.float32)
        image = nibabel.Nifti1Image(array, None)
        image.set_sform(self.affine, space)
        image.set_qform(self.affine, space)
        image.header.set_xyzt_units("mm")
        image.to_filename(path)

    def to_itk(self, dtype: type = np.float32, scale: float = 1) -> sitk.Image:
        """For an upright grid, with lengths times `scale`. ITK's LPS convention matters only to its I/O."""
        image = sitk.GetImageFromArray(self.array.T.astype(dtype))
        image.SetSpacing((scale * np.diag(self.affine)[:3]).tolist())
        image.SetOrigin((scale * self.affine[:3, 3]).tolist())
        return image


def largest_component(mask: np.ndarray) -> np.ndarray:
    """The largest connected component of a mask, which is empty if the mask is."""
    labels, _ = ndimage.label(mask)
    return labels == 1 + np.bincount(labels.ravel(), minlength=2)[1:].argmax()


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Like `ndimage.binary_fill_holes`, but several times faster."""
    labels, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return labels[1:-1, 1:-1, 1:-1] != labels[0, 0, 0]
