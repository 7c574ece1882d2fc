import shutil

import keras
import numpy as np
import pytest

from keras_models.datasets.mnist import Digits, read_mnist
from tests.support.image_samples import idx_bytes, stripes, write_mnist

TRAIN, TEST = stripes(6), stripes(4, seed=1)
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def assert_is_the_sample(parts):
    for digits, (pixels, labels) in zip(parts, (TRAIN, TEST), strict=True):
        assert digits.images.dtype == "float32"
        np.testing.assert_allclose(digits.images, pixels / 255, rtol=1e-6)
        np.testing.assert_array_equal(digits.labels, labels)


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("separator", "-.")
def test_each_spelling_is_read(tmp_path, separator, suffix):
    spelling = "{part}-{kind}" + separator + "idx{rank}-ubyte" + suffix
    assert_is_the_sample(read_mnist(write_mnist(tmp_path / "MNIST/raw", TRAIN, TEST, spelling).parent))


def test_an_archive_with_two_copies_is_read(tmp_path):
    folder = write_mnist(tmp_path / "mnist", TRAIN, TEST, "{part}-{kind}.idx{rank}-ubyte")
    (folder / IMAGES).mkdir()
    (folder / IMAGES / IMAGES).write_bytes(idx_bytes(TRAIN[0]))
    assert_is_the_sample(read_mnist(shutil.make_archive(folder, "zip", folder)))


def test_two_data_sets_are_not_mixed(tmp_path):
    for name in ("digits", "fashion"):
        write_mnist(tmp_path / name, TRAIN, TEST)
    with pytest.raises(ValueError, match=r"digits and .*fashion hold"):
        read_mnist(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (IMAGES, idx_bytes(TRAIN[0])[:-1], "truncated"),
        (IMAGES, idx_bytes(TRAIN[0]) + b"\0", "damaged"),
        (IMAGES, idx_bytes(TRAIN[0])[:9], "not an idx3"),
        (IMAGES, b"", "not an idx3"),
        (IMAGES, b"<html>404 Not Found</html>", "not an idx3"),
        (IMAGES, idx_bytes(TRAIN[1]), "not an idx3"),
        (IMAGES, idx_bytes(TRAIN[0][:, :20]), "28 x 28"),
        (IMAGES, idx_bytes(TRAIN[0][:0]), r"shape \(0, 28, 28\)"),
        (LABELS, idx_bytes(TEST[1]), "4 labels for 6 images"),
        (LABELS, idx_bytes(TRAIN[1] * 26), "0 to 9, but has 26"),
    ],
    ids=lambda value: len(value) if isinstance(value, bytes) else None,
)
def test_a_wrong_file_is_named(tmp_path, name, content, message):
    (write_mnist(tmp_path / "mnist", TRAIN, TEST) / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read_mnist(tmp_path)


def test_a_broken_download_or_a_missing_file_is_named(tmp_path):
    file = write_mnist(tmp_path / "mnist", TRAIN, TEST, "{part}-{kind}-idx{rank}-ubyte.gz") / f"{IMAGES}.gz"
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(ValueError, match=f"Cannot decompress .*{IMAGES}"):
        read_mnist(tmp_path)
    file.unlink()
    with pytest.raises(ValueError, match=f"no file named {IMAGES}"):
        read_mnist(tmp_path)


def test_without_a_path_keras_loads_them(monkeypatch):
    monkeypatch.setattr(keras.datasets.mnist, "load_data", lambda: (TRAIN, TEST))
    assert_is_the_sample(read_mnist())


def test_a_failed_download_points_to_the_option(monkeypatch):
    def fail():
        raise Exception("URL fetch failure")

    monkeypatch.setattr(keras.datasets.mnist, "load_data", fail)
    with pytest.raises(OSError, match=r"--data.*URL fetch failure"):
        read_mnist()


def test_a_sample_is_seeded_and_repeats_no_digit():
    digits = Digits(np.arange(100.0), np.arange(100))
    sample = digits.sample(50, seed=1)
    assert len(set(sample.labels)) == 50 and (sample.images == sample.labels).all()
    assert (digits.sample(20, seed=1).labels == sample.labels[:20]).all()
    assert set(digits.sample(50, seed=2).labels) != set(sample.labels)
    with pytest.raises(ValueError, match="from 1 to 100, not 101"):
        digits.sample(101, seed=0)


def test_the_real_files(data_folder):
    train, test = read_mnist(data_folder / "mnist")
    assert train.images.shape == (60000, 28, 28) and train.images.max() == 1
    assert np.bincount(test.labels).tolist() == [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]
