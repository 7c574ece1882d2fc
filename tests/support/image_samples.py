"""Small image data sets, written as users have them."""

import gzip

import numpy as np
from PIL import Image


def stripes(count, seed=0):
    """Noisy 28 x 28 images whose stripes are upright for label 0 and level for label 1."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    across = np.where(labels[:, None, None], *np.indices((28, 28)))
    waves = np.sin(0.7 * across + rng.uniform(0, 7, (count, 1, 1)))
    return (128 + 90 * waves + rng.uniform(-30, 30, waves.shape)).astype("uint8"), labels.astype("uint8")


def idx_bytes(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def write_mnist(folder, train, test, spelling="{part}-{kind}-idx{rank}-ubyte"):
    folder.mkdir(parents=True)
    for part, arrays in (("train", train), ("t10k", test)):
        for kind, array in zip(("images", "labels"), arrays, strict=True):
            file = folder / spelling.format(part=part, kind=kind, rank=array.ndim)
            file.write_bytes(gzip.compress(idx_bytes(array)) if file.suffix == ".gz" else idx_bytes(array))
    return folder


def write_pngs(folder, images):
    files = [folder / f"{number}.png" for number in range(len(images))]
    for pixels, file in zip(images, files, strict=True):
        Image.fromarray(pixels).save(file)
    return files


def write_class_folders(folder, count=20):
    """`stripes` in two class folders, in mixed sizes, modes and formats."""
    forms = [("L", "png"), ("RGB", "JPG"), ("RGBA", "PNG"), ("P", "gif"), ("CMYK", "jpeg")]
    for number, (pixels, label) in enumerate(zip(*stripes(count), strict=True)):
        mode, suffix = forms[number % len(forms)]
        file = folder / ("upright", "level")[label] / f"{number}.{suffix}"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((30 + number % 7, 34)).convert(mode).save(file)
    return folder
