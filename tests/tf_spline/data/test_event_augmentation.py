import numpy as np
import pytest

from tests.support.event_streams import random_recording
from tf_spline import Graph, data


def test_recordings_are_batched_exactly(rng):
    recordings = [random_recording(rng, count) for count in (5, 0, 3)]
    inputs, _ = next(iter(data.graph_dataset([Graph(events=each, label=0) for each in recordings], 3)))
    np.testing.assert_array_equal(inputs["events"], np.concatenate(recordings))
    assert inputs["node_counts"].numpy().tolist() == [5, 0, 3]


def test_a_window_is_a_whole_stretch_of_the_recording(rng):
    events = random_recording(rng, 500)
    windows = [data.random_time_window(events, 900, seed) for seed in range(20)]
    for window in windows:
        age = events[:, 2] - window[0, 2]
        np.testing.assert_array_equal(window, events[(age >= 0) & (age <= 900)])
    assert len({window[0, 2] for window in windows}) > 10
    np.testing.assert_array_equal(data.random_time_window(events, 1e9), events)


def test_a_shift_moves_all_events_together_and_crops_them(rng):
    events, shifts = random_recording(rng, 200), set()
    events[:, 3] = np.arange(200)
    for seed in range(30):
        moved = data.random_shift(events, (12, 12), 2, seed=seed)
        shift = moved[0] - events[moved[0, 3]]
        expected = events + shift
        np.testing.assert_array_equal(moved, expected[((expected >= 0) & (expected < 12))[:, :2].all(axis=1)])
        shifts |= set(shift.tolist())
    assert shifts == {-2, -1, 0, 1, 2}


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: data.event_rows([[1, 2, 0.5, 1]]), "whole numbers"),
        (lambda: data.event_rows(np.float32([[1, 2, 2**25, 1]])), "up to 16,777,216"),
        (lambda: data.event_rows([[1, 2]]), "Received shape"),
        (lambda: data.random_time_window([[0, 0, 2, 0], [0, 0, 1, 0]], 1), "sorted"),
        (lambda: data.random_shift([], 34, 1), "width and height"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
