"""Affine registration to the template. A transform is a 4 x 4 matrix from MNI to the scan's millimetres.

The template is a brain without a skull, so the match is scored only on the brain and a thin rim, which is
dark in a whole head and in a stripped one alike.
"""

import functools
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from nibabel.affines import apply_affine, from_matvec
from scipy.linalg import polar
from scipy.spatial.transform import Rotation

from keras_models.preprocessing.template import template
from keras_models.preprocessing.volumes import Volume


class _Level(NamedTuple):
    """One level of the multi-resolution search, in millimetres."""

    spacing: float  # Between the points at which the images are compared.
    sigma: float
    first_step: float
    last_step: float


_COARSE, _MEDIUM, _FINE = _Level(10, 4, 4, 0.2), _Level(6, 2, 2, 0.03), _Level(4, 1, 0.5, 0.02)
_RIM = 4  # Millimetres.
_PITCHES = (-20, 10, 40)  # Initial pitch angles in degrees. Pitch varies far more than yaw or roll.
_USUAL_SCALE = 0.92  # The template is larger than most brains.
# ITK's unit of length, in millimetres. In this unit, a matrix entry moves the brain's points about as far as
# a translation does, so that one step size suits all twelve parameters.
_UNIT = 45


def register(image: Volume, centre: np.ndarray) -> np.ndarray:
    """Registers a scan whose brain is centred within a few centimetres of `centre`."""
    rotations = [Rotation.from_euler("x", pitch, degrees=True).as_matrix() for pitch in _PITCHES]
    candidates = [_optimise(image, _about_centre(_USUAL_SCALE * each, centre), _COARSE) for each in rotations]
    return refine(image, min(candidates, key=lambda found: found[0])[1])


def refine(image: Volume, transform: np.ndarray) -> np.ndarray:
    """Improves a transform that is right to within several millimetres."""
    for level in (_MEDIUM, _FINE):
        _, transform = _optimise(image, transform, level)
    return transform


def rigid_part(transform: np.ndarray) -> np.ndarray:
    """The nearest rotation, about the brain's centre. A rigid search would be misled by a brain's size."""
    return _about_centre(polar(transform[:3, :3])[0], apply_affine(transform, template().centre))


def _about_centre(matrix: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The transform with this matrix that takes the template's centre to `centre`."""
    return from_matvec(matrix, centre - matrix @ template().centre)


def _optimise(image: Volume, start: np.ndarray, level: _Level) -> tuple[float, np.ndarray]:
    """Returns the lowest cost that gradient descent reaches, and its transform."""
    target, region = _target(level)
    origin = template().centre
    shift = apply_affine(start, origin) - origin
    found = sitk.AffineTransform(start[:3, :3].ravel(), shift / _UNIT, origin / _UNIT)
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(region.to_itk(np.uint8, 1 / _UNIT))
    # Gradients at the sampled points cost less than whole images of them.
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=level.first_step / _UNIT,
        minStep=level.last_step / _UNIT,
        numberOfIterations=100,
        relaxationFactor=0.7,
        gradientMagnitudeTolerance=1e-9,
    )
    method.SetInitialTransform(found)
    method.Execute(target.to_itk(scale=1 / _UNIT), image.blurred(level.sigma).to_itk(scale=1 / _UNIT))
    centre = origin + np.array(found.GetTranslation()) * _UNIT
    return method.GetMetricValue(), _about_centre(np.reshape(found.GetMatrix(), (3, 3)), centre)


@functools.cache
def _target(level: _Level) -> tuple[Volume, Volume]:
    """The fixed image of a level, and the mask of the points that the metric uses."""
    brain, depth, _ = template()
    points = brain.grid.upright(level.spacing)
    mask = depth.with_data(depth.array > -_RIM)
    return brain.blurred(level.sigma).resample(points), mask.resample(points, order=0)
