"""The smooth field by which a scanner's coils brighten some parts of a scan."""

import numpy as np
import SimpleITK as sitk

from keras_models.preprocessing.volumes import Volume

_SAMPLE_SPACING = 8  # Millimetres. The field is smooth, so a few thousand samples fix it.
_ITERATIONS = [50, 30, 15]  # With 1, 2 and 4 spline spans across the head.


def log_bias_field(image: Volume, mask: np.ndarray) -> Volume:
    """Fits the logarithm of the field within `mask` by N4 (Tustison et al., 2010)."""
    samples = image.grid.upright(_SAMPLE_SPACING)
    # Interpolation would blend the tissues, whose separate peaks in the histogram N4 sharpens.
    values = image.resample(samples, order=0)
    usable = image.with_data(mask & (image.array > 0)).resample(samples, order=0)
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations(_ITERATIONS)
    # With its defaults, N4 takes small steps and stops early, leaving half of a 3 T scanner's field.
    n4.SetBiasFieldFullWidthAtHalfMaximum(0.3)
    n4.SetConvergenceThreshold(0)
    n4.Execute(values.to_itk(), usable.to_itk(np.uint8))
    field = sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(values.to_itk())).T
    return values.with_data(field).resample(image.grid)
