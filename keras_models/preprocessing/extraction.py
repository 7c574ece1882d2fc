"""N4 bias field correction, and brain extraction by thresholds and morphology around the template."""

import numpy as np
import SimpleITK as sitk
from skimage.morphology import isotropic_dilation, isotropic_erosion

from keras_models.preprocessing.volumes import Volume, fill_holes, largest_component

_N4_ITERATIONS = [50, 30, 15]  # With 1, 2 and 4 spline spans across the head.
# In millimetres.
_N4_SPACING = 8  # The bias field is smooth, so a few thousand samples determine it.
_MAX_MISFIT = 8  # How far a brain's surface may stray from the template's after affine registration.
_BRIDGE = 3  # Half the width of the nerves, vessels and membranes that tie the brain to the skull.
_SULCUS = 6  # Half the width of the clefts that count as brain.
# In units of white matter's brightness.
_DARKEST, _BRIGHTEST = 0.5, 1.3  # Fluid and bone are darker, and fat is brighter.


def log_bias_field(image: Volume, mask: np.ndarray) -> Volume:
    """Fits the logarithm of the field within `mask` by N4 (Tustison et al., 2010)."""
    samples = image.grid.upright(_N4_SPACING)
    # Interpolation would blend the tissues, whose separate peaks in the histogram N4 sharpens.
    values = image.resample(samples, order=0)
    usable = image.with_data(mask & (image.array > 0)).resample(samples, order=0)
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations(_N4_ITERATIONS)
    # With its defaults, N4 takes small steps and stops early, leaving half of a 3 T scanner's field.
    n4.SetBiasFieldFullWidthAtHalfMaximum(0.3)
    n4.SetConvergenceThreshold(0)
    n4.Execute(values.to_itk(), usable.to_itk(np.uint8))
    field = sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(values.to_itk())).T
    return values.with_data(field).resample(image.grid)


def brain_mask(image: Volume, depth: np.ndarray) -> np.ndarray:
    """The brain with its ventricles and sulci, in a bias-corrected T1 scan on an upright grid."""
    voxel = image.affine[0, 0]
    core = depth > _MAX_MISFIT
    # Without the blur, noise would leave holes in the cortex, which the erosion widens.
    brightness = image.blurred(1).array / white_level(image.array[core])
    tissue = (brightness > _DARKEST) & (brightness < _BRIGHTEST) & (depth > -_MAX_MISFIT)
    # An opening cuts the bridges, and a closing then spans the sulci. Their two dilations are one.
    brain = largest_component(isotropic_erosion(tissue | core, _BRIDGE / voxel))
    brain = isotropic_erosion(isotropic_dilation(brain, (_BRIDGE + _SULCUS) / voxel), _SULCUS / voxel)
    # Add back the partial-volume voxels of cortex and fluid, which the threshold removed.
    return fill_holes(brain | (isotropic_dilation(brain, 1) & (brightness < _DARKEST) & (depth > -voxel)))


def white_level(brain: np.ndarray) -> float:
    """The brightness of white matter, which makes up the brightest third or so of a brain's voxels."""
    level = float(np.percentile(brain, 90)) if brain.size else 0.0
    if level <= 0:
        raise ValueError("registration found no brain in it")
    return level
