"""TIFF files through tifffile, which tells stacks from thumbnails and reads every depth."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import ExifTags
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from keras_models.datasets.deep_image import WHITE_16, DeepImage, upright

_MAX_PIXELS = 178_956_970  # Pillow's limit.
_TIFF_COLOURS: dict[int, int] = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}


def read_deep_tiff(file: Path | str) -> DeepImage | None:
    """Checks any TIFF, and decodes it unless Pillow can."""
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
