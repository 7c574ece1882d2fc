import shutil

import numpy as np
import pytest
from image_samples import stripes, write_class_folders
from PIL import ExifTags, Image

from keras_models.datasets.images import image_folder, read_image

PIXELS = stripes(1)[0][0]
EXPECTED = np.dstack([PIXELS / 255] * 3)


@pytest.fixture
def folder(tmp_path):
    return write_class_folders(tmp_path / "photos")


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", Image.fromarray(PIXELS)),
        ("opaque.png", Image.fromarray(PIXELS).convert("RGBA")),
        ("palette.gif", Image.fromarray(PIXELS).convert("P")),
        ("colour.BMP", Image.fromarray(PIXELS).convert("RGB")),
        ("deep.png", Image.fromarray(PIXELS.astype("uint16") * 257)),
        ("deep.pgm", Image.fromarray(PIXELS.astype("uint16") * 257)),
        ("big_endian.tif", Image.fromarray((PIXELS.astype("uint16") * 257).astype(">u2"))),
        ("float.tiff", Image.fromarray(np.float32(PIXELS / 255))),
    ],
)
def test_every_depth_gives_the_same_pixels(tmp_path, name, image):
    image.save(tmp_path / name)
    pixels = read_image(tmp_path / name, 28)
    assert pixels.dtype == "float32" and read_image(tmp_path / name, 9).shape == (9, 9, 3)
    np.testing.assert_allclose(pixels, EXPECTED, atol=1e-6)


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # To be turned clockwise.
    Image.fromarray(np.rot90(PIXELS)).save(tmp_path / "a.jpg", exif=exif, quality=100)
    np.testing.assert_allclose(read_image(tmp_path / "a.jpg", 28), EXPECTED, atol=0.02)


@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_on_a_transparent_ground_shows(tmp_path, ink):
    drawn = PIXELS > 128
    Image.fromarray(np.uint8(np.dstack([np.full_like(PIXELS, ink), 255 * drawn]))).save(tmp_path / "a.png")
    np.testing.assert_allclose(read_image(tmp_path / "a.png", 28)[..., 0] * 255, np.where(drawn, ink, 128))


def test_values_of_an_unknown_range_are_refused(tmp_path):
    Image.fromarray(np.float32(PIXELS)).save(tmp_path / "a.tif")
    with pytest.raises(ValueError, match=r"a\.tif.*not within 0 to 1"):
        read_image(tmp_path / "a.tif", 28)


def test_strays_are_skipped_and_links_followed(folder, tmp_path, capsys):
    (folder / "level").rename(tmp_path / "elsewhere")
    (folder / "level").symlink_to(tmp_path / "elsewhere")
    (folder / "upright/circle").symlink_to(folder)
    (folder / ".ipynb_checkpoints").mkdir()
    for name in ("preview.png", "upright/._0.png", "upright/Thumbs.db", ".ipynb_checkpoints/0.png"):
        (folder / name).write_bytes(b"stray")
    with image_folder(folder) as images:
        assert images.classes == ["level", "upright"] and images.typical_size == 34
        assert len(images.files) == 20
        assert [images.classes[label] for label in images.labels] == [f.parent.name for f in images.files]
    assert "2, such as preview.png" in capsys.readouterr().out


def test_an_archive_may_add_a_level(folder, tmp_path):
    with image_folder(shutil.make_archive(tmp_path / "all", "gztar", tmp_path, "photos")) as images:
        assert images.classes == ["level", "upright"] and read_image(images.files[0], 8).std() > 0


def test_the_split_is_seeded_and_stratified(folder):
    for file in sorted((folder / "level").iterdir())[2:]:
        file.unlink()
    with image_folder(folder) as images:
        train, test = images.split(seed=0)
    assert sorted([*train, *test]) == list(range(12)) and np.bincount(images.labels[test]).tolist() == [1, 2]
    assert list(images.split(seed=0)[1]) == list(test) != list(images.split(seed=1)[1])


@pytest.mark.parametrize("kept", [0, 20, 400])
@pytest.mark.parametrize("name", ["0.png", "6.JPG"])
def test_a_damaged_image_is_named(folder, name, kept):
    file = folder / "upright" / name
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(ValueError, match=f"Cannot read the image .*upright/{name}"), image_folder(folder):
        pass


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["cats/notes.txt"], "no image"),
        (["1.png", "2.png"], "at least 2 classes"),
        (["cats/1.png", "cats/2.png"], "at least 2 classes"),
        (["cats/1.png", "cats/2.png", "dogs/1.png"], "class dogs .* has 1 image"),
        (
            ["train/cats/1.png", "train/dogs/1.png", "val/cats/1.png", "val/dogs/1.png"],
            "splits .*not classes",
        ),
    ],
)
def test_a_wrong_layout_is_refused(tmp_path, names, message):
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS).save(tmp_path / name, "PNG")
    with pytest.raises(ValueError, match=message), image_folder(tmp_path):
        pass
