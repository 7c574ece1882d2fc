"""Made-up recordings of event cameras, as rows (x, y, t, p)."""

import numpy as np


def random_recording(rng, count, size=12):
    """With bursts of equal timestamps, pauses, and a hot pixel."""
    gaps = rng.choice([0, 1, 7, 30, 5000], count, p=[0.3, 0.3, 0.2, 0.195, 0.005])
    pixels = rng.integers(size, size=(count, 2)) * (rng.random((count, 1)) < 0.9)
    return np.column_stack([pixels, 1_700_000_000_000_000 + gaps.cumsum(), rng.integers(2, size=count)])


def moving_edge(rng, axis, count=300, size=12):
    """An edge that crosses the sensor along an axis in 0.1 s."""
    times = np.sort(rng.integers(100_000, size=count))
    pixels = rng.integers(size, size=(count, 2))
    pixels[:, axis] = times * size // 100_000
    return np.column_stack([pixels, times, np.full(count, axis)])


def write_bin(path, events):
    """In N-MNIST's format."""
    x, y, t, p = events.T
    path.parent.mkdir(parents=True, exist_ok=True)
    np.column_stack([x, y, p << 7 | t >> 16, t >> 8 & 255, t & 255]).astype(np.uint8).tofile(path)


def write_recordings(folder, per_class=6):
    rng = np.random.default_rng(0)
    for axis, name in enumerate(("right", "down")):
        for number in range(per_class):
            write_bin(folder / name / f"{number}.bin", moving_edge(rng, axis))
    return folder
