"""The smooth field by which a scanner's coils brighten some parts of a scan."""

import numpy as np
import SimpleITK as sitk

from keras_models.preprocessing.volumes import Volume

_SAMPLE_SPACING = 3  # In voxels. The field is smooth, so a few thousand samples fix it.
_ITERATIONS = [15, 15, 15]  # With 1, 2 and 4 spline spans across the head.


def log_bias_field(image: Volume, mask: np.ndarray) -> Volume:
    """Fits the field within `mask` by N4 (Tustison et al., 2010)."""
    samples = image.grid.upright(_SAMPLE_SPACING * image.affine[0, 0])
    values = image.on(samples, order=0)
    usable = values.holding(image.holding(mask & (image.array > 0)).on(samples, order=0).array)
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations(_ITERATIONS)
    n4.Execute(values.to_itk(), usable.to_itk(np.uint8))
    field = values.holding(sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(values.to_itk())).T)
    return field.on(image.grid)
