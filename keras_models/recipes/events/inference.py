"""Applies a model to whole recordings through an `EventStream`, which holds only a packet's graph."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.special import softmax

import tf_spline
from keras_models import prediction, scores
from keras_models.datasets.class_folders import class_folders
from keras_models.datasets.files import data_files, file_digest
from keras_models.datasets.recordings import read_recording, recording_files
from keras_models.progress import progress_bar
from keras_models.recipes.recipe import Metrics, Rows
from keras_models.runs import load_run

_MAX_PACKET = 32_768
_MAX_OUTSIDE = 0.1  # The share of a recording's events that may lie beyond the training's sensor.


def replay(
    stream: tf_spline.EventStream, events: np.ndarray, times: Iterable[float]
) -> Iterator[tuple[int, np.ndarray]]:
    """Yields the number of events and the logits before each time from the first event, and at the end."""
    elapsed, begin = (events[:, 2] - events[0, 2]).astype(float), 0
    stream.reset()
    for time in itertools.chain(times, [np.inf]):
        end = int(np.searchsorted(elapsed, time))
        for first in range(begin, end, _MAX_PACKET):  # A positive time includes the first event.
            logits = stream.push(events[first : min(first + _MAX_PACKET, end)])[0]
        yield end, logits
        begin = end


def logits_over_time(stream: tf_spline.EventStream, files: Sequence[Path], times: np.ndarray) -> np.ndarray:
    """`[times + 1, files, classes]`, where the last is for the whole recordings."""
    replays = (replay(stream, read_recording(file), times) for file in progress_bar(files, "Scoring"))
    return np.stack([[logits for _, logits in each] for each in replays], axis=1)


def read_for_run(file: Path, metrics: Metrics) -> np.ndarray:
    """Reads a recording, and rejects one from a larger sensor."""
    events, (width, height) = read_recording(file), metrics["sensor_size"]
    if (outside := np.mean((events[:, 0] >= width) | (events[:, 1] >= height))) > _MAX_OUTSIDE:
        raise ValueError(
            f"{outside:.0%} of the events in {file} lie outside the {width} x {height} pixels "
            "of the run's sensor."
        )
    return events


def rows(run: Path, paths: Sequence[Path], milliseconds: float | None) -> Rows:
    """The table of `tf-spline predict`. With `milliseconds`, it has a row for each such interval."""
    model, metrics = load_run(run, ["events"])
    stream = tf_spline.EventStream(model)

    def file_rows(file: Path) -> Iterator[list[object]]:
        events = read_for_run(file, metrics)
        duration, interval = int(events[-1, 2] - events[0, 2]), round(1000 * (milliseconds or 0))
        times = range(interval, duration, interval) if milliseconds else ()
        for time, (count, logits) in zip(
            itertools.chain(times, [duration]), replay(stream, events, times), strict=True
        ):
            if not np.isfinite(logits).all():
                raise ValueError(f"The model's output for {file} is not finite.")
            seen = [f"{time / 1000:.15g}", count] if milliseconds else []
            yield [str(file), *seen, metrics["classes"][logits.argmax()], f"{softmax(logits).max():.4f}"]

    header = ["file", *(["time_ms", "events"] if milliseconds else []), "prediction", "probability"]
    return prediction.table(header, prediction.find_files(paths, tf_spline.io.EVENT_SUFFIXES), file_rows)


def evaluate(run: Path, path: Path) -> Metrics:
    """Scores every recording of a folder per class."""
    model, metrics = load_run(run, ["events"])
    stream, classes = tf_spline.EventStream(model), metrics["classes"]
    with data_files(path) as found:
        data = class_folders(recording_files(found, path), path, classes)
        labels = prediction.class_numbers(data.classes, classes, path)[data.labels]
        seen = prediction.training_overlap(metrics, list(map(file_digest, data.files)))
        files = progress_bar(data.files, "Evaluating")
        logits = np.stack([next(replay(stream, read_for_run(file, metrics), ()))[1] for file in files])
    return scores.class_scores(labels, logits) | {"classes": classes} | seen
