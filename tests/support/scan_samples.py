"""Made-up heads: the template's brain in a skull and scalp, with a neck and a mark on the left."""

import functools

import nibabel
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from nilearn.datasets import load_mni152_template
from scipy import ndimage
from scipy.spatial.transform import Rotation

AFFINE = from_matvec(np.eye(3) * 3, [-102, -141, -141])
SHAPE = (69, 85, 87)
MARK = np.array([-28, -12, 30])  # A dark ball in the left white matter, since the template is symmetric.
POINTS = apply_affine(AFFINE, np.moveaxis(np.indices(SHAPE), 0, -1))


@functools.cache
def _anatomy():
    """Returns the brain, its mask and the head, in MNI space."""
    template = load_mni152_template(resolution=1)
    smooth = ndimage.gaussian_filter(template.get_fdata(dtype=np.float32), 1)
    brain = ndimage.affine_transform(smooth, np.linalg.solve(template.affine, AFFINE), 0, SHAPE, order=1)
    mask = ndimage.binary_fill_holes(brain > 0.2)
    brain[np.linalg.norm(POINTS - MARK, axis=-1) < 7] = 0.25
    outside = ndimage.distance_transform_edt(~mask, sampling=3)
    neck = (np.linalg.norm(POINTS[..., :2] - [0, -25], axis=-1) < 55) & (POINTS[..., 2] < -40)
    head = np.select([mask, outside < 7, outside < 14, neck], [brain, 0.08, 1.1, 0.5])
    return brain * mask, mask, head


def pose(degrees=(0, 0, 0), scale=1.0, shift=(0, 0, 0)):
    """A transform from MNI space to a scanner's."""
    return from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * scale, shift)


def true_mask():
    return _anatomy()[1]


def scan(transform=None, stripped=False, bias=0.0):
    """An image whose header puts the head at `transform`. `bias` brightens its right side."""
    brain, _, head = _anatomy()
    array = 800 * (brain if stripped else head) * np.exp(bias * POINTS[..., 0] / 70)
    return nibabel.Nifti1Image(array.astype(np.float32), AFFINE if transform is None else transform @ AFFINE)


def save(image, path):
    path.parent.mkdir(exist_ok=True)
    image.to_filename(path)
    return path


def voxels(path):
    return nibabel.load(path).get_fdata()


def dice(a, b):
    return 2 * np.sum((a > 0) & (b > 0)) / (np.sum(a > 0) + np.sum(b > 0))
