"""The settings of preprocessing, and the output grid that they define."""

import dataclasses
import math
import numbers

import numpy as np

from keras_models.preprocessing.volumes import Grid
from tf_spline.io.volume_orientation import axis_codes
from tf_spline.ops.arguments import one_of

# The output's box in MNI millimetres. The template's brain measures 145 x 181 x 155, and is itself large.
_CENTRE = np.array([0.0, -17.0, 6.0])
_EXTENT = (168, 208, 160)


@dataclasses.dataclass(frozen=True)
class Settings:
    """The space and the grid of the preprocessed scans.

    Run folders store these fields, so a new field needs a default.

    Attributes:
        registration: "affine" brings every brain to the template's size, and "rigid" keeps its own.
        voxel_size: of the output, in millimetres.
        orientation: as for `tf_spline.io.read_volume`.
    """

    registration: str = "affine"
    voxel_size: float = 2.0
    orientation: str | None = None

    def __post_init__(self) -> None:
        one_of("registration", self.registration, ("affine", "rigid"))
        if not isinstance(self.voxel_size, numbers.Real) or not 0.5 <= self.voxel_size <= 8:
            raise ValueError(f"the voxel size must be from 0.5 to 8 mm, got {self.voxel_size!r}")
        # Canonical values, so that equal settings have one cache key.
        object.__setattr__(self, "voxel_size", float(self.voxel_size))
        if self.orientation is not None:
            object.__setattr__(self, "orientation", "".join(axis_codes(self.orientation)))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of every output volume."""
        return tuple(math.ceil(extent / self.voxel_size) for extent in _EXTENT)

    @property
    def affine(self) -> np.ndarray:
        """Takes an output volume's voxel indices to MNI coordinates."""
        affine = np.diag([self.voxel_size] * 3 + [1.0])
        affine[:3, 3] = _CENTRE - self.voxel_size * (np.array(self.shape) - 1) / 2
        return affine

    @property
    def grid(self) -> Grid:
        return Grid(self.shape, self.affine)
