"""Images of more than 8 bits per sample, for which Pillow has no colour mode."""

from typing import NamedTuple

import numpy as np

BACKDROP = 128  # Both black and white drawings show on it.
GREY = BACKDROP / 255
WHITE_16 = 65535
# By EXIF orientation, the axes to flip. From 5 on, rows and columns are swapped first.
_FLIPS = {2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (1,), 7: (0, 1), 8: (0,)}


class DeepImage(NamedTuple):
    """An upright image of more than 8 bits, with the numbers that its file stores."""

    values: np.ndarray  # [H, W, 1 or 3], float32
    white: int  # The format's nominal white: 4,095 for packed 12-bit samples, 1 for floats.
    alpha: np.ndarray | None = None  # [H, W, 1], from 0 to 1

    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest value that is not fully transparent."""
        visible = self.values if self.alpha is None else self.values[self.alpha[..., 0] > 0]
        return (float(visible.min()), float(visible.max())) if visible.size else (0.0, 0.0)

    def scaled(self, low: float, high: float) -> np.ndarray:
        """The values with `low` at 0 and `high` at 1, laid over `GREY`."""
        values = (self.values - low) / (high - low)
        return values if self.alpha is None else values * self.alpha + GREY * (1 - self.alpha)


def upright(samples: np.ndarray, white: int, alpha: np.ndarray | None, orientation: int) -> DeepImage:
    """Applies an EXIF orientation to `[H, W, C]` samples, which must be finite."""

    def turn(array: np.ndarray) -> np.ndarray:
        array = array.swapaxes(0, 1) if orientation in range(5, 9) else array
        return np.flip(array, _FLIPS.get(orientation, ())).astype(np.float32)

    image = DeepImage(turn(samples), white, None if alpha is None else turn(alpha))
    if not all(np.isfinite(array).all() for array in (image.values, image.alpha) if array is not None):
        raise ValueError("it has values that are not finite.")
    return image
