"""Images of every depth, against the numbers that were written."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from keras_models.datasets.image_files import decode
from keras_models.datasets.image_fingerprints import fingerprint
from keras_models.datasets.image_ranges import EIGHT_BIT, Levels, fit_ranges
from keras_models.datasets.images import read_image
from tests.support.image_samples import stripes

PIXELS = stripes(1)[0][0]
EXPECTED = np.dstack([PIXELS / 255] * 3)
DEEP = np.random.default_rng(0).integers(0, 65536, (6, 6, 4), "uint16")
GREY = 128 / 255


def png_chunk(content):
    return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))


def write_deep_png(file, samples, *chunks):
    height, width, channels = samples.shape
    header = b"IHDR" + struct.pack(">2I5B", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"IDAT" + zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))
    file.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(png_chunk, [header, *chunks, rows, b"IEND"])))
    return file


def write_tiff(folder, samples, **options):
    tifffile.imwrite(folder / "a.tif", samples, **options)
    return folder / "a.tif"


def assert_reads(file, expected, atol=1e-6, **options):
    pixels = read_image(file, len(expected), **options)
    assert pixels.dtype == "float32"
    np.testing.assert_allclose(pixels, np.broadcast_to(np.atleast_3d(expected), pixels.shape), atol=atol)


def over_grey(samples):
    alpha = samples[..., -1:] / 65535
    return samples[..., :-1] / 65535 * alpha + GREY * (1 - alpha)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", Image.fromarray(PIXELS)),
        ("grey.tif", Image.fromarray(PIXELS)),
        ("opaque.png", Image.fromarray(PIXELS).convert("RGBA")),
        ("palette.gif", Image.fromarray(PIXELS).convert("P")),
        ("colour.BMP", Image.fromarray(PIXELS).convert("RGB")),
        ("colour.ppm", Image.fromarray(PIXELS).convert("RGB")),
        ("deep.png", Image.fromarray(PIXELS.astype("uint16") * 257)),
        ("deep.pgm", Image.fromarray(PIXELS.astype("uint16") * 257)),
        ("big_endian.tif", Image.fromarray((PIXELS.astype("uint16") * 257).astype(">u2"))),
        ("wide.tif", Image.fromarray(PIXELS.astype("int32") * 257)),
        ("float.tiff", Image.fromarray(np.float32(PIXELS / 255))),
        ("float.pfm", Image.fromarray(np.float32(PIXELS / 255))),
    ],
)
def test_every_depth_gives_the_same_pixels_and_digest(tmp_path, name, image):
    image.save(tmp_path / name)
    assert_reads(tmp_path / name, EXPECTED)
    assert read_image(tmp_path / name, 9).shape == (9, 9, 3)
    assert fingerprint(decode(tmp_path / name)) == fingerprint(Image.fromarray(PIXELS))


def test_digests_tell_the_lowest_bit_and_the_shape(tmp_path):
    def digest(samples):
        return fingerprint(decode(write_tiff(tmp_path, samples)))[0]

    grey = DEEP[..., 0]
    assert digest(grey) == digest(np.float32(grey)) == digest(grey / 65535) == digest(np.dstack([grey] * 3))
    others = grey, grey ^ np.eye(6, dtype="uint16"), grey.reshape(4, 9), grey * 1e-20, grey.T * 1e-20
    assert len(set(map(digest, others))) == len(others)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_16_bit_png_keeps_its_low_byte(tmp_path, channels):
    samples = DEEP[..., :channels]
    expected = samples / 65535 if channels % 2 else over_grey(samples)
    assert_reads(write_deep_png(tmp_path / "a.png", samples), expected)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_16_bit_png_may_name_a_transparent_colour(tmp_path, channels):
    expected = DEEP[..., :channels] / 65535
    expected[2, 3] = GREY
    key = b"tRNS" + DEEP[2, 3, :channels].astype(">u2").tobytes()
    assert_reads(write_deep_png(tmp_path / "a.png", DEEP[..., :channels], key), expected)


RGB, GREYS = DEEP[..., :3], DEEP[..., 0]
PREMULTIPLIED = np.dstack([RGB * (DEEP[..., 3:] / 65535), DEEP[..., 3]]) / 65535


@pytest.mark.parametrize(
    ("samples", "options", "expected"),
    [
        (RGB, {"compression": "lzw", "predictor": True}, RGB / 65535),
        (RGB, {"byteorder": ">", "bigtiff": True, "tile": (16, 16)}, RGB / 65535),
        (np.moveaxis(RGB, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}, RGB / 65535),
        (np.float32(RGB / 65535), {"photometric": "rgb"}, RGB / 65535),
        (GREYS / 65535, {}, GREYS / 65535),
        (GREYS, {"photometric": "miniswhite"}, 1 - GREYS / 65535),
        (GREYS / 65535, {"photometric": "miniswhite"}, 1 - GREYS / 65535),
        (PIXELS, {"photometric": "miniswhite"}, 1 - PIXELS / 255),
        (DEEP, {"photometric": "rgb", "extrasamples": ["unassalpha"]}, over_grey(DEEP)),
        (PREMULTIPLIED, {"photometric": "rgb", "extrasamples": ["assocalpha"]}, over_grey(DEEP)),
        (DEEP[..., :2], {"photometric": "minisblack", "extrasamples": [2]}, over_grey(DEEP[..., :2])),
    ],
)
def test_tiff_layouts(tmp_path, samples, options, expected):
    assert_reads(write_tiff(tmp_path, samples, **options), expected)


def test_a_packed_12_bit_tiff_has_its_white_at_4095(tmp_path):
    tags = {256: 2, 257: 2, 258: 12, 259: 1, 262: 1, 273: 8, 277: 1, 278: 2, 279: 6}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    content = b"II*\0" + struct.pack("<I", 14) + bytes.fromhex("fff 001 800 000".replace(" ", ""))
    (tmp_path / "a.tif").write_bytes(content + struct.pack("<H", len(tags)) + entries + bytes(4))
    assert_reads(tmp_path / "a.tif", np.array([[4095, 1], [2048, 0]]) / 4095)


@pytest.mark.parametrize(("magic", "channels"), [("P2", 1), ("P3", 3), ("P5", 1), ("P6", 3)])
def test_12_bit_netpbm(tmp_path, magic, channels):
    samples = DEEP[..., :channels] >> 4
    body = " ".join(map(str, samples.flat)).encode() if magic < "P5" else samples.astype(">u2").tobytes()
    (tmp_path / "a.pnm").write_bytes(f"{magic}\n6 6\n4095\n".encode() + body)
    assert_reads(tmp_path / "a.pnm", samples / 4095, atol=1e-5)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.tif", "a.png"])
@pytest.mark.parametrize("factor", [np.uint8(1), np.uint16(257)])
def test_every_orientation_is_turned_upright(tmp_path, orientation, name, factor):
    reference = Image.fromarray(PIXELS[:20])
    reference.getexif()[ExifTags.Base.Orientation] = orientation
    Image.fromarray(PIXELS[:20] * factor).save(tmp_path / name, exif=reference.getexif())
    assert fingerprint(decode(tmp_path / name)) == fingerprint(ImageOps.exif_transpose(reference))


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # To be turned clockwise.
    Image.fromarray(np.rot90(PIXELS)).save(tmp_path / "a.jpg", exif=exif, quality=100)
    assert_reads(tmp_path / "a.jpg", EXPECTED, atol=0.02)


@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_on_a_transparent_ground_shows(tmp_path, ink):
    drawn = PIXELS > 128
    Image.fromarray(np.uint8(np.dstack([np.full_like(PIXELS, ink), 255 * drawn]))).save(tmp_path / "a.png")
    assert_reads(tmp_path / "a.png", np.where(drawn, ink, 128) / 255)


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_several_frames_are_refused(tmp_path, suffix):
    first, second = map(Image.fromarray, stripes(2)[0])
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=[second])
    with pytest.raises(ValueError, match=rf"a\.{suffix}: it is (a stack|an animation)"):
        read_image(tmp_path / f"a.{suffix}", 8)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"imagej": True, "truncate": True}, "stack"),
        ({"volumetric": True, "tile": (16, 16, 16)}, "stack"),
        ({"photometric": "minisblack", "planarconfig": "separate"}, "2 channels"),
    ],
)
def test_a_stack_in_one_tiff_page_is_refused(tmp_path, dtype, options, message):
    with pytest.raises(ValueError, match=message):
        read_image(write_tiff(tmp_path, np.ones((2, 16, 16), dtype), **options), 8)


def test_a_netpbm_sequence_is_refused(tmp_path):
    (tmp_path / "a.pgm").write_bytes(2 * (b"P5 28 28 255\n" + PIXELS.tobytes()))
    with pytest.raises(ValueError, match="sequence"):
        read_image(tmp_path / "a.pgm", 8)


def test_a_preview_is_no_second_frame(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(PIXELS)
        tiff.write(PIXELS[::4, ::4], subfiletype=1)
    assert_reads(tmp_path / "a.tif", EXPECTED)
    photo = Image.fromarray(PIXELS)
    photo.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[photo.reduce(4)], quality=100)
    assert_reads(tmp_path / "a.jpg", EXPECTED, atol=0.02)


@pytest.mark.parametrize("kept", [0.1, 0.7])
def test_a_truncated_deep_image_is_named(tmp_path, kept):
    samples = np.tile(RGB, (4, 4, 1))
    for file in (write_deep_png(tmp_path / "a.png", samples), write_tiff(tmp_path, samples)):
        file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
        with pytest.raises(ValueError, match=f"Cannot read the image .*{file.name}"):
            read_image(file, 8)


@pytest.mark.parametrize(("value", "message"), [(255, "not within 0 to 1"), (np.nan, "not finite")])
def test_floats_of_an_unknown_range_are_refused(tmp_path, value, message):
    with pytest.raises(ValueError, match=rf"a\.tif.*{message}"):
        read_image(write_tiff(tmp_path, np.full((2, 2), value, "float32")), 2)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_the_aspect_ratio_is_kept_by_padding(tmp_path, dtype):
    file, expected = write_tiff(tmp_path, np.zeros((10, 40), dtype)), np.full((8, 8), GREY)
    expected[3:5] = 0
    assert_reads(file, expected, keep_aspect=True)
    assert_reads(file, np.zeros((8, 8)))


TWELVE = fit_ranges([Levels(65535, 100, 3000), Levels(65535, 200, 4000), Levels(65535, 100, 100)])
SIXTEEN = fit_ranges([Levels(65535, 300, 64000), Levels(65535, 0, 0)])
RAMP = np.linspace(0.1, 0.9, 16).reshape(4, 4)


@pytest.mark.parametrize(
    ("ranges", "samples", "expected"),
    [
        (TWELVE, np.uint16(RAMP * 3900 + 100.5), RAMP),
        (SIXTEEN, np.uint8(RAMP * 255 + 0.5), RAMP),
        ([EIGHT_BIT], np.uint16(RAMP * 65535), RAMP),
        ([EIGHT_BIT], np.float32(RAMP), RAMP),
        (fit_ranges([Levels(65535, -1000, 3000)]), np.int16(RAMP * 4000 - 1000), RAMP),
        (fit_ranges([Levels(1, 0, 1e-6)]), RAMP * 1e-6, RAMP),
    ],
)
def test_an_image_is_scaled_by_the_training_range(tmp_path, ranges, samples, expected):
    assert_reads(write_tiff(tmp_path, samples), expected, atol=0.003, ranges=ranges)


@pytest.mark.parametrize(
    ("ranges", "samples"),
    [
        (TWELVE, np.uint8(RAMP * 255)),
        (fit_ranges([Levels(65535, 100, 4000), Levels(65535, 100, 65535)]), np.uint8(RAMP * 255)),
        (TWELVE, np.uint16(RAMP * 1023)),
        (TWELVE, np.uint16(RAMP * 16383)),
        (TWELVE, np.uint16(RAMP * 65535)),
        (TWELVE, np.float32(RAMP)),
        (SIXTEEN, np.uint16(RAMP * 4095)),
        ([EIGHT_BIT], np.uint16(RAMP * 4095)),
        ([EIGHT_BIT], np.uint16(RAMP * 16383)),
        ([EIGHT_BIT], np.float32(RAMP * 255)),
    ],
)
def test_an_image_of_another_scale_is_refused(tmp_path, ranges, samples):
    with pytest.raises(ValueError, match=r"a\.tif has .* values from .* unlike the training images"):
        read_image(write_tiff(tmp_path, samples), 4, ranges=ranges)
