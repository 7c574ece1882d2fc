"""Deep images, of more than 8 bits per sample, for which Pillow has no colour mode. tifffile reads TIFFs."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from PIL import ExifTags
from tifffile import EXTRASAMPLE, PHOTOMETRIC

BACKDROP = 128  # Behind transparent pixels. Both black and white drawings show on it.
GREY = BACKDROP / 255
WHITE_16 = 65535
# By EXIF orientation, the axes to flip. From 5 on, rows and columns are swapped first.
_FLIPS = {2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (1,), 7: (0, 1), 8: (0,)}
_MAX_PIXELS = 178_956_970  # Pillow's limit.
_TIFF_COLOURS: dict[int, int] = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}


class DeepImage(NamedTuple):
    """An upright image of more than 8 bits, with its stored values unscaled."""

    values: np.ndarray  # [H, W, 1 or 3], float32
    white: int  # The format's nominal white: 4,095 for packed 12-bit samples, 1 for floats.
    alpha: np.ndarray | None = None  # [H, W, 1], from 0 to 1

    def scaled(self, low: float, high: float) -> np.ndarray:
        """The values with `low` at 0 and `high` at 1, composited over `GREY`."""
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


def read_deep_tiff(file: Path | str) -> DeepImage | None:
    """Refuses a stack or a multi-channel TIFF. Returns `None` for one of up to 8 bits, which Pillow reads."""
    # OME metadata may describe a series over many files, of which this one is a single image.
    with tifffile.TiffFile(file, is_ome=False) as tiff:
        page = tiff.pages.first
        _check_single_image(tiff)
        colours = _TIFF_COLOURS.get(page.photometric)
        if not colours or page.dtype in (bool, np.uint8):
            return None
        samples = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, -1)  # [H, W, interleaved, planar]
        kind = samples.dtype.kind
        samples = samples.reshape(*samples.shape[:2], -1).astype(np.float32, casting="same_kind")
        orientation = page.tags.valueof(ExifTags.Base.Orientation, 1)
    white = {"f": 1, "u": 2 ** min(page.bitspersample, 16) - 1}.get(kind, WHITE_16)
    values, alpha = samples[..., :colours], None
    if page.samplesperpixel > colours and page.extrasamples[:1] != (EXTRASAMPLE.UNSPECIFIED,):
        opaque = 1 if kind == "f" else 2**page.bitspersample - 1
        alpha = np.clip(samples[..., colours, None] / opaque, 0, 1)
        if page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,):  # Premultiplied.
            values = values / np.where(alpha > 0, alpha, 1)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        values = white - values
    return upright(values, white, alpha, orientation)


def _check_single_image(tiff: tifffile.TiffFile) -> None:
    page = tiff.pages.first
    if page.imagelength * page.imagewidth > _MAX_PIXELS:
        raise ValueError(f"it exceeds the limit of {_MAX_PIXELS} pixels.")
    # ImageJ may describe a stack in the first page alone. Thumbnails and masks are no further images.
    has_pages = not all(each.aspage().is_reduced or each.aspage().is_mask for each in tiff.pages[1:])
    if has_pages or page.imagedepth > 1 or tiff.series[0].size > page.size:
        raise ValueError("it is a stack. Save each slice as a file, in one sub-folder per stack.")
    colours = _TIFF_COLOURS.get(page.photometric, page.samplesperpixel)
    is_grey_with_channels = colours == 1 and EXTRASAMPLE.UNSPECIFIED in page.extrasamples
    if is_grey_with_channels or page.samplesperpixel > colours + 1:
        raise ValueError(f"it has {page.samplesperpixel} channels, which are neither grey nor RGB.")
