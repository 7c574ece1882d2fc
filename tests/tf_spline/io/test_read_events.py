"""The array of events, and reading in windows."""

import tracemalloc

import numpy as np
import pytest

from tests.support.event_samples import assert_events, assert_named, sample
from tf_spline import io

EVENTS = sample()


@pytest.fixture
def jittered(tmp_path, rng):
    """A recording of several blocks with a pause, whose times step back as a real camera's may."""
    events = sample(100_000)
    events["t"] += rng.integers(3000, size=len(events)) + 700_000 * (np.arange(len(events)) > 50_000)
    np.save(tmp_path / "a.npy", events)
    return tmp_path / "a.npy", events


@pytest.mark.parametrize(
    "given",
    [
        EVENTS[["t", "p", "y", "x"]].astype([("t", "u8"), ("p", "?"), ("y", "u1"), ("x", "i2")]),
        EVENTS.astype([("x", "f4"), ("y", "f4"), ("timestamp", "f8"), ("polarity", "i1")]),
        {"p": 2 * EVENTS["p"] - 1, "x": EVENTS["x"], "y": EVENTS["y"], "t": EVENTS["t"], "label": 3},
        EVENTS.tolist(),
        np.repeat(EVENTS, 2)[::2],
    ],
)
def test_as_events_converts(given):
    assert_events(io.as_events(given), EVENTS)
    assert io.as_events(given).flags.c_contiguous


def test_as_events_takes_one_event_or_none_and_copies_no_more_than_needed():
    for one in EVENTS[0], EVENTS[0].item(), dict(zip("xytp", EVENTS[0].item(), strict=True)):
        assert_events(io.as_events(one), EVENTS[:1])
    assert_events(io.as_events([]), EVENTS[:0])
    assert io.as_events(EVENTS) is EVENTS


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (EVENTS[["x", "t", "p"]], "none stands for y"),
        (np.zeros((5, 3)), r"not \[5, 3\]"),
        ((-1, 0, 0, 0), "x holds -1"),
        ((0, 2**32, 0, 0), "y holds 4294967296"),
        ((0, 0, 0.5, 0), "t holds 0.5, but must be a whole number of microseconds"),
        (np.array([0, 0, 2**63, 0], np.uint64), "t holds 9223372036854775808"),
        ((0, 0, 0, 255), "p holds 255"),
        ([(0, 0, 0, -1), (0, 0, 0, 0)], "both -1 and 0"),
        ({"x": [1, 2], "y": [1], "t": [1], "p": [1]}, "one length"),
        (("1", "2", "3", "1"), "must hold numbers"),
    ],
)
def test_as_events_refuses(given, message):
    with pytest.raises(ValueError, match=message):
        io.as_events(given)


@pytest.mark.parametrize(
    ("duration", "start", "stop"), [(50_000, None, None), (999, 2_000_000, 2_500_000), (10**9, 0, None)]
)
def test_windows_of_time(jittered, duration, start, stop):
    path, events = jittered
    events = events[(events["t"] >= (start or 0)) & (events["t"] < (stop or 10**9))]
    assert_events(io.read_events(path, start=start, stop=stop), events)
    numbers = (events["t"] - (events["t"].min() if start is None else start)) // duration
    windows = list(io.iter_events(path, duration=duration, start=start, stop=stop))
    assert len(windows) == numbers.max() + 1
    for number, window in enumerate(windows):
        assert_events(window, events[numbers == number])


@pytest.mark.parametrize("count", [999, 50_000, 10**6])
def test_windows_of_count(jittered, count):
    path, events = jittered
    windows = list(io.iter_events(path, count=count))
    assert [len(window) for window in windows] == [
        min(count, 100_000 - at) for at in range(0, 100_000, count)
    ]
    assert_events(np.concatenate(windows), events)


def test_a_clock_that_restarts_cannot_be_read_by_time(tmp_path):
    np.save(tmp_path / "a.npy", np.tile(sample(40_000), 2))
    with pytest.raises(ValueError, match=r"a.npy: its event at t=50000 comes after"):
        list(io.iter_events(tmp_path / "a.npy", duration=100_000))


def test_a_window_needs_no_more_of_the_file_than_it_covers(jittered):
    path, events = jittered
    events["p"][-1] = 7
    np.save(path, events)
    assert_named(path, "p holds 7")
    assert_events(io.read_events(path, stop=100_000), events[events["t"] < 100_000])


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".dat"])
def test_windows_take_bounded_memory(tmp_path, suffix):
    events, path = sample(1_000_000), tmp_path / f"a{suffix}"
    if suffix == ".dat":
        records = np.stack([events["t"], events["x"] | events["y"] << 14], axis=1).astype("<u4")
        path.write_bytes(b"% Version 2\n\x00\x08" + records.tobytes())
    else:
        (np.save if suffix == ".npy" else np.savez)(path, events)
    tracemalloc.start()
    try:
        assert sum(map(len, io.iter_events(path, duration=1_000_000))) == len(events)
        assert tracemalloc.get_traced_memory()[1] < events.nbytes / 3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "arguments",
    [
        {"duration": 0},
        {"duration": 0.05},
        {"count": -1},
        {"start": "1"},
        {"stop": np.nan},
        {"count": 1, "duration": 1},
        {"columns": "xyt"},
        {"time_unit": "h"},
    ],
)
def test_bad_arguments_are_refused_at_once(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        io.iter_events("missing.bin", **arguments)
