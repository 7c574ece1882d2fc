"""Applies a model to whole recordings through an `EventStream`, which holds only a packet's graph."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.special import softmax

import tf_spline
from keras_models import prediction, scores
from keras_models.datasets.class_folders import class_folders
from keras_models.datasets.files import data_files, file_digest
from keras_models.datasets.recordings import read_recording, recording_files, sorted_rows
from keras_models.progress import progress_bar
from keras_models.recipes.recipe import Metrics, Rows
from keras_models.runs import load_run

_MAX_PACKET = 32_768
_MAX_OUTSIDE = 0.1  # The share of a recording's events that may lie beyond the training's sensor.


def replay(stream: tf_spline.EventStream, windows: Iterable[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """Yields the number of events so far and the logits after each window. The first must not be empty."""
    stream.reset()
    count = 0
    for events in windows:
        for first in range(0, len(events), _MAX_PACKET):
            logits = stream.push(events[first : first + _MAX_PACKET])[0]
        count += len(events)
        yield count, logits


def logits_over_time(stream: tf_spline.EventStream, files: Sequence[Path], times: np.ndarray) -> np.ndarray:
    """`[times + 1, files, classes]`: before each positive time from the first event, and at the end."""

    def windows(file: Path) -> list[np.ndarray]:
        events = read_recording(file)
        return np.split(events, np.searchsorted(events[:, 2] - events[0, 2], times))

    replays = (replay(stream, windows(file)) for file in progress_bar(files, "Scoring"))
    return np.stack([[logits for _, logits in each] for each in replays], axis=1)


def read_for_run(file: Path, metrics: Metrics) -> np.ndarray:
    """Reads a recording, and rejects one from a larger sensor."""
    events = read_recording(file)
    _checked_duration(file, [events], metrics)
    return events


def rows(run: Path, paths: Sequence[Path], milliseconds: float | None) -> Rows:
    """The table of `tf-spline predict`. With `milliseconds`, it reads and reports an interval at a time."""
    model, metrics = load_run(run, ["events"])
    stream, interval = tf_spline.EventStream(model), round(1000 * (milliseconds or 0))

    def answer(file: Path, logits: np.ndarray) -> list[object]:
        if not np.isfinite(logits).all():
            raise ValueError(f"The model's output for {file} is not finite.")
        return [metrics["classes"][logits.argmax()], f"{softmax(logits).max():.4f}"]

    def whole_row(file: Path) -> Iterator[list[object]]:
        yield [str(file), *answer(file, _whole_logits(stream, file, metrics))]

    def interval_rows(file: Path) -> Iterator[list[object]]:
        # A first pass, so that a damaged file, or one from a larger sensor, gets no rows.
        packets = map(tf_spline.data.event_rows, tf_spline.io.iter_events(file))
        duration = _checked_duration(file, packets, metrics)
        windows = map(sorted_rows, tf_spline.io.iter_events(file, duration=interval))
        for number, (count, logits) in enumerate(replay(stream, windows), 1):
            if (time := number * interval) != duration:  # Otherwise the last row has this time.
                yield [str(file), f"{min(time, duration) / 1000:.15g}", count, *answer(file, logits)]

    header = ["file", *(["time_ms", "events"] if interval else []), "prediction", "probability"]
    files = prediction.find_files(paths, tf_spline.io.EVENT_SUFFIXES)
    return prediction.table(header, files, interval_rows if interval else whole_row)


def evaluate(run: Path, path: Path) -> Metrics:
    """Scores every recording of a folder per class."""
    model, metrics = load_run(run, ["events"])
    stream, classes = tf_spline.EventStream(model), metrics["classes"]
    with data_files(path) as found:
        data = class_folders(recording_files(found, path), path, classes)
        labels = prediction.class_numbers(data.classes, classes, path)[data.labels]
        seen = prediction.training_overlap(metrics, list(map(file_digest, data.files)))
        files = progress_bar(data.files, "Evaluating")
        logits = np.stack([_whole_logits(stream, file, metrics) for file in files])
    return scores.class_scores(labels, logits) | {"classes": classes} | seen


def _whole_logits(stream: tf_spline.EventStream, file: Path, metrics: Metrics) -> np.ndarray:
    [(_, logits)] = replay(stream, [read_for_run(file, metrics)])
    return logits


def _checked_duration(file: Path, packets: Iterable[np.ndarray], metrics: Metrics) -> int:
    """Returns the time from a recording's first event to its last, if it fits the run's sensor."""
    (width, height), count, outside, extremes = metrics["sensor_size"], 0, 0, []
    for events in packets:
        count += len(events)
        outside += int(np.count_nonzero((events[:, 0] >= width) | (events[:, 1] >= height)))
        extremes += [events[:, 2].min(), events[:, 2].max()]
    if count == 0:
        raise ValueError(f"{file} holds no events.")
    if outside > _MAX_OUTSIDE * count:
        raise ValueError(
            f"{outside / count:.0%} of the events in {file} lie outside the {width} x {height} pixels "
            "of the run's sensor."
        )
    return int(np.ptp(extremes))
