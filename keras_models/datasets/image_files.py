"""Decodes an image file at its full depth. Pillow alone would truncate 16-bit colour to 8 bits."""

import io
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, TiffImagePlugin

from keras_models.datasets.deep_image import BACKDROP, WHITE_16, DeepImage, read_deep_tiff, upright

# Pillow knows many more, but would hand an EPS file to Ghostscript, whatever its name.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
IMAGE_SUFFIXES = tuple(suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS)


def decode(file: Path | str) -> Image.Image | DeepImage:
    """Returns an upright image. One of up to 8 bits has the mode L or RGB, and is composited over grey."""
    try:
        with Path(file).open("rb") as stream:
            is_tiff = stream.read(4) in TiffImagePlugin.PREFIXES
        if is_tiff and (deep := read_deep_tiff(file)):
            return deep
        with Image.open(file, formats=FORMATS) as image:
            if _has_more_frames(image, Path(file)):
                raise ValueError("it is an animation or a sequence. Save each frame as a file.")
            return _deep_png_or_netpbm(image, Path(file)) or _eight_bit(image)
    except Exception as error:  # A damaged image can raise nearly anything.
        raise ValueError(f"Cannot read the image {file}: {error}") from None


def _has_more_frames(image: ImageFile.ImageFile, file: Path) -> bool:
    if image.format == "PPM" and image.mode in ("L", "I", "RGB") and image.tile[0].codec_name != "ppm_plain":
        # Binary Netpbm images may follow one another in one file, which Pillow does not notice.
        depth = 2 if image.mode == "I" or _netpbm_maxval(image) > 255 else 1
        size = image.width * image.height * len(image.mode) * depth
        return file.stat().st_size >= image.tile[0].offset + 2 * size + len("P5 1 1 1 ")
    # A TIFF's pages are checked already, and a JPEG's further frames are previews or gain maps.
    return image.format not in ("TIFF", "MPO") and getattr(image, "is_animated", False)


def _eight_bit(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if image.has_transparency_data:
        backdrop = Image.new("RGBA", image.size, (BACKDROP,) * 3)
        image = Image.alpha_composite(backdrop, image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _deep_png_or_netpbm(image: ImageFile.ImageFile, file: Path) -> DeepImage | None:
    if image.mode[0] in "IF":
        samples, white = np.asarray(image)[..., None], 1 if image.mode == "F" else WHITE_16
        alpha = samples != image.info["transparency"] if "transparency" in image.info else None
    elif image.format == "PNG" and str(image.tile[0].args).endswith(";16B"):
        samples, white = imagecodecs.png_decode(file.read_bytes()), WHITE_16
        alpha = None
        if samples.shape[2] != 3:
            samples, alpha = samples[..., :-1], samples[..., -1:] / white
    elif image.format == "PPM" and (maxval := _netpbm_maxval(image)) > 255:
        # The same samples under the header of a grey image three times as wide, whose depth Pillow keeps.
        magic = "P2" if image.tile[0].codec_name == "ppm_plain" else "P5"
        header = f"{magic} {3 * image.width} {image.height} {maxval}\n".encode()
        grey = Image.open(io.BytesIO(header + file.read_bytes()[image.tile[0].offset :]), formats=["PPM"])
        return upright(np.reshape(np.asarray(grey), (image.height, image.width, 3)), WHITE_16, None, 1)
    else:
        return None
    return upright(samples, white, alpha, image.getexif().get(ExifTags.Base.Orientation, 1))


def _netpbm_maxval(image: ImageFile.ImageFile) -> int:
    """Pillow keeps it only among its decoder's arguments, and only if the samples need scaling."""
    arguments = image.tile[0].args
    return arguments[-1] if isinstance(arguments, tuple) else 255
