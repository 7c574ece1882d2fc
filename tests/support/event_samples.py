"""Made-up events, and small files of them that other libraries wrote.

`python -m tests.support.event_samples` writes the files again. It needs dv-processing, expelliarmus and
faery, which the project does not otherwise use.
"""

from pathlib import Path

import numpy as np
import pytest

from tf_spline import io

FOLDER = Path(__file__).parent / "event_files"
SIZE = (346, 200)


def sample(count=300, start=50_000):
    """Events in runs of 15 that share their time, row and polarity, so that EVT3 stores some as vectors."""
    number = np.arange(count)
    run = number // 15
    events = np.empty(count, io.EVENT_DTYPE)
    events["x"] = run * 37 % 250 + number % 15 * (1 + run % 5)
    events["y"] = run * run * 7 % SIZE[1]
    events["t"] = start + run * 1009 + run * run % 97
    events["p"] = run % 3 == 1
    return events


def assert_events(actual, expected):
    assert actual.dtype == io.EVENT_DTYPE
    np.testing.assert_array_equal(actual, expected)


def assert_named(path, message, **arguments):
    """Reading must fail with the file's name and `message`."""
    with pytest.raises(ValueError, match=message) as error:
        io.read_events(path, **arguments)
    assert str(path) in str(error.value)


def _cast(events, dtype):
    result = np.empty(len(events), dtype)
    for name, field in zip(result.dtype.names, "txyp", strict=True):
        result[name] = events[field]
    return result


def main():
    import dv_processing as dv
    import expelliarmus
    import faery

    events = sample()
    aligned = _cast(events, np.dtype([("t", "i8"), ("x", "i2"), ("y", "i2"), ("p", "u1")], align=True))
    for encoding, suffix in ("evt2", "raw"), ("evt3", "raw"), ("dat", "dat"):
        expelliarmus.Wizard(encoding).save(FOLDER / f"expelliarmus_{encoding}.{suffix}", aligned)
    stream = faery.events_stream_from_array(_cast(events, faery.EVENTS_DTYPE), SIZE)
    for version, suffix in ("evt2", "raw"), ("evt3", "raw"), ("dat1", "dat"), ("dat2", "dat"):
        stream.to_file(FOLDER / f"faery_{version}.{suffix}", version=version)

    def store(part):
        result = dv.EventStore()
        for x, y, t, p in part.tolist():
            result.push_back(t, x, y, bool(p))
        return result

    for name in "none", "lz4", "zstd", "stereo":
        config = dv.io.MonoCameraWriter.Config(
            "made_up", getattr(dv.CompressionType, name.upper(), dv.CompressionType.LZ4)
        )
        config.addEventStream(SIZE)
        if name == "stereo":
            config.addEventStream((400, 300), "right")
        writer = dv.io.MonoCameraWriter(str(FOLDER / f"dv_{name}.aedat4"), config)
        writer.setPackagingCount(100)
        for part in np.split(events, 3):
            writer.writeEvents(store(part))
        if name == "stereo":
            writer.writeEvents(store(events[:30]), "right")
        del writer  # This closes the file.


if __name__ == "__main__":
    main()
