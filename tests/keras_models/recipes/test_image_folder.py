import shutil

import numpy as np
import pytest
from PIL import Image

from keras_models.datasets.images import image_folder, read_image
from tests.support.image_samples import stripes, write_class_folders

PIXELS = stripes(1)[0][0]


@pytest.fixture
def folder(tmp_path):
    return write_class_folders(tmp_path / "photos")


def test_strays_are_skipped_and_links_followed(folder, tmp_path, caplog):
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
    assert "2 files that are not images of a class, such as preview.png" in caplog.text


def test_an_archive_may_add_a_level(folder, tmp_path):
    with image_folder(shutil.make_archive(tmp_path / "all", "gztar", tmp_path, "photos")) as images:
        assert images.classes == ["level", "upright"] and read_image(images.files[0], 8).std() > 0


def test_copies_in_other_formats_and_classes_stay_on_one_side(tmp_path):
    for number, pixels in enumerate(stripes(20)[0]):
        for name, mode, suffix in (("a", "L", "png"), ("a", "RGB", "bmp"), ("b", "RGBA", "tif")):
            (tmp_path / name).mkdir(exist_ok=True)
            Image.fromarray(pixels).convert(mode).save(tmp_path / name / f"{number}.{suffix}")
    with image_folder(tmp_path) as images:
        holdout = images.split(seed=0)
    assert len(holdout.test) == 12 and len({images.files[row].stem for row in holdout.test}) == 4


def test_the_range_comes_from_the_training_images_alone(tmp_path):
    def ranges(test_factor):
        for side, factor in (("train", 10), ("test", test_factor)):
            for name, high in (("a", 200), ("b", 250)):
                (tmp_path / side / name).mkdir(parents=True, exist_ok=True)
                Image.fromarray(np.uint16([[1, high]]) * factor).save(tmp_path / side / name / "0.png")
        with image_folder(tmp_path) as images:
            return images.ranges(images.split(seed=0))

    assert [(each["low"], each["high"]) for each in ranges(12)] == [(10, 2500)]
    with pytest.raises(ValueError, match=r"test/b/0\.png has 16-bit values from 257 to 64250, unlike"):
        ranges(257)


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
        (["cats/1.png", "dogs/1.png", "dogs/2.png"], "class cats has 1 file"),
    ],
)
def test_a_wrong_layout_is_refused(tmp_path, names, message):
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS).save(tmp_path / name, "PNG")
    with pytest.raises(ValueError, match=message), image_folder(tmp_path) as images:
        images.split(seed=0)
