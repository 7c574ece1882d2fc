"""Made-up shapes with parts: a tube with a thick end, which may be bent into a hook."""

import numpy as np
from scipy.spatial.transform import Rotation

from tf_spline.io import write_ply


def club(seed, hook=False, rings=14, around=8):
    """Returns vertices, faces, and for each vertex whether it is on the thick end."""
    rng = np.random.default_rng(seed)
    along, angle = np.meshgrid(
        np.linspace(0, 1, rings), np.arange(around) * 2 * np.pi / around, indexing="ij"
    )
    along, angle = along.ravel(), angle.ravel()
    radius = np.where(along > 0.7, 0.2, 0.06) * rng.uniform(0.85, 1.15)
    arc, turn = (
        1 / (curvature := rng.uniform(0.2, 0.5) + 3.5 * hook) + radius * np.cos(angle),
        along * curvature,
    )
    vertices = np.stack([arc * np.cos(turn), arc * np.sin(turn), radius * np.sin(angle)], axis=1)
    a = np.arange((rings - 1) * around)
    b = a - a % around + (a + 1) % around
    return vertices, np.r_[np.c_[a, b, b + around], np.c_[a, b + around, a + around]], along > 0.7


def moved(vertices, seed=0):
    return Rotation.random(random_state=seed).apply(vertices) * 250 + 1e5


def with_seams(vertices, faces):
    """The same surface, with three vertices of its own for each face."""
    return vertices[faces.ravel()], np.arange(faces.size).reshape(-1, 3)


def write_shape(path, vertices, faces=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_ply(path, vertices, faces, **options)
    return path


def write_shape_classes(folder, count=5):
    for seed in range(2 * count):
        write_shape(folder / ("club", "hook")[seed % 2] / f"{seed}.ply", *club(seed, seed % 2)[:2])
    return folder
