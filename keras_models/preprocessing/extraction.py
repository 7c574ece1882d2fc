"""Brain extraction: the registered template says roughly where the brain is, and the scan where it ends."""

import numpy as np
from scipy import ndimage

from keras_models.preprocessing.template import template
from keras_models.preprocessing.volumes import Grid, Volume, filled, largest_component

# In millimetres.
_MISFIT = 8  # How far a brain's surface may stray from the template's after affine registration.
_BRIDGE = 3  # Half the width of the nerves, vessels and membranes that tie the brain to the skull.
_SULCUS = 6  # Half the width of the clefts that count as brain.
# In units of white matter's brightness.
_DARKEST, _BRIGHTEST = 0.5, 1.3  # Fluid and bone are darker, and fat is brighter.


def template_depth(grid: Grid, transform: np.ndarray) -> np.ndarray:
    """How far each voxel lies below the surface of the registered template."""
    depth = template().depth
    lowest = depth.array.min()  # What lies beyond the template's grid is as far out as its corners.
    return depth.with_data(depth.array - lowest).resample(grid.moved(np.linalg.inv(transform))).array + lowest


def brain_mask(image: Volume, depth: np.ndarray) -> np.ndarray:
    """The brain with its ventricles and sulci, in a bias-corrected T1 scan on an upright grid."""
    voxel = image.affine[0, 0]
    core = depth > _MISFIT
    # Without the blur, noise would riddle the cortex with holes, which the erosion widens.
    brightness = image.blurred(1).array / white_level(image.array[core])
    tissue = (brightness > _DARKEST) & (brightness < _BRIGHTEST) & (depth > -_MISFIT)
    # An opening cuts the bridges, and a closing then spans the sulci. Their two dilations are one.
    brain = largest_component(_eroded(tissue | core, _BRIDGE / voxel))
    brain = _eroded(_dilated(brain, (_BRIDGE + _SULCUS) / voxel), _SULCUS / voxel)
    # A threshold shaves off voxels that are part cortex and part fluid.
    return filled(brain | (_dilated(brain, 1) & (brightness < _DARKEST) & (depth > -voxel)))


def white_level(brain: np.ndarray) -> float:
    """The brightness of white matter, which makes up the brightest third or so of a brain's voxels."""
    level = float(np.percentile(brain, 90)) if brain.size else 0.0
    if level <= 0:
        raise ValueError("registration found no brain in it")
    return level


def _eroded(mask: np.ndarray, radius: float) -> np.ndarray:
    return ndimage.distance_transform_edt(mask) > radius


def _dilated(mask: np.ndarray, radius: float) -> np.ndarray:
    return ~_eroded(~mask, radius)
