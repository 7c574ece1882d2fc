"""Chooses an event graph's radius and time scale from the sensor's size and the rate of events."""

import math
from typing import NamedTuple

import numpy as np

import tf_spline
from keras_models.datasets.recordings import Recordings, read_recording
from keras_models.recipes.events import Settings

_RADII, _SIDE_PER_RADIUS = (3, 8), 60  # pixels. The search's time grows with the square of the radius.
_FULLNESS = 0.85  # The mean number of neighbours, as a share of the most. Noise then stays isolated.
_SAMPLED_RECORDINGS, _SAMPLED_EVENTS = 16, 50_000
_MAX_REACH_SHARE = 0.25  # An edge spans at most this much of a typical recording.


class Geometry(NamedTuple):
    """Arguments of `splinecnn.event_classifier`."""

    sensor_size: list[int]
    radius: float
    time_scale: float
    max_neighbors: int

    def describe(self) -> str:
        width, height = self.sensor_size
        return (
            f"The sensor has {width} x {height} pixels. An event gets up to {self.max_neighbors} neighbours "
            f"within {self.radius:g} pixels, where {self.time_scale:g} microseconds count as a pixel."
        )


def choose(data: Recordings, rows: np.ndarray, settings: Settings) -> tuple[Geometry, float]:
    """Fills in what the settings leave open, from these recordings. Also returns their median duration."""
    samples, durations = [], []
    for row in np.random.default_rng(settings.seed).permutation(rows)[:_SAMPLED_RECORDINGS]:
        events = read_recording(data.folders.files[row])
        durations.append(events[-1, 2] - events[0, 2])
        samples.append(events[max(len(events) - _SAMPLED_EVENTS, 0) // 2 :][:_SAMPLED_EVENTS].copy())
    size, duration = data.sensor_size(rows), max(float(np.median(durations)), 1)
    radius = settings.radius or float(np.clip(round(max(size) / _SIDE_PER_RADIUS), *_RADII))
    time_scale = settings.time_scale or _time_scale(samples, radius, settings.max_neighbors, duration)
    return Geometry(size, radius, time_scale, settings.max_neighbors), duration


def _time_scale(samples: list[np.ndarray], radius: float, max_neighbors: int, duration: float) -> float:
    """By bisection of its logarithm, to two digits."""
    events, counts = np.concatenate(samples), np.array(list(map(len, samples)))
    low, high = 0.1, max(_MAX_REACH_SHARE * duration / radius, 0.1)
    while high > 1.05 * low:
        middle = math.sqrt(low * high)
        edges, _ = tf_spline.layers.EventGraph(radius, max_neighbors, [1, 1, 1 / middle])([events, counts])
        low, high = (middle, high) if len(edges) < _FULLNESS * max_neighbors * len(events) else (low, middle)
    return float(f"{high:.2g}")
