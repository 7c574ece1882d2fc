"""Classification of event cameras' recordings, given as a folder per class."""

from __future__ import annotations

import logging
from pathlib import Path

from etils import epy

from keras_models.recipes.recipe import (
    ONEDNN,
    Command,
    EvaluateOptions,
    PredictOptions,
    Reader,
    Recipe,
    Result,
)
from keras_models.recipes.settings import TrainingSettings, data_option, option

with epy.lazy_imports():
    import numpy as np

    import tf_spline
    from keras_models import scores
    from keras_models.datasets import files, holdout, recordings
    from keras_models.recipes import fitting
    from keras_models.recipes.events import inference, scales, training

_CURVE_POINTS = 12

log = logging.getLogger(__name__)


class Settings(TrainingSettings):
    data: Path = data_option("class folders of recordings; without a test folder, a fifth is held out")
    radius: float | None = option(
        None, "of an event's neighbourhood (default: 3 to 8, by the sensor's size)", "PIXELS", bounds=(1, 128)
    )
    time_scale: float | None = option(
        None, "the time that counts as a pixel's distance (default: from the rate of events)", "MICROSECONDS"
    )
    max_neighbors: int = option(8, "edges to each event", "N", bounds=(1, 256))
    max_events: int = option(20_000, "the most events of a recording in one training example", "N")
    epochs: int | None = option(  # type: ignore[assignment]
        None, "passes over the training data (default: 5 to 100, for about 30,000 examples)", "N"
    )
    batch_size: int = 16
    learning_rate: float = 0.005


class StreamOptions(PredictOptions):
    stream: float | None = option(
        None, "print a row after every MS milliseconds, and one at the end", "MS", bounds=(0.001, 10**9)
    )


def train(data: recordings.Recordings, settings: Settings, trainer: fitting.Trainer | None = None) -> Result:
    """Trains with balanced classes, and scores the whole held-out recordings."""
    folders = data.folders
    split = holdout.hold_out(folders, [summary.digest for summary in data.summaries], settings.seed)
    log.info(holdout.describe(folders, split))
    geometry, duration = scales.choose(data, split.train, settings)
    log.info(geometry.describe())
    model, metrics = training.train(folders, split, geometry, settings, trainer)

    stream, times = tf_spline.EventStream(model), np.linspace(0, duration, _CURVE_POINTS + 1)[1:]
    curves = {}
    for side, rows in (("validation", split.validation), ("test", split.test)):
        if len(rows):
            logits = inference.logits_over_time(stream, [folders.files[row] for row in rows], times)
            metrics = scores.class_scores(folders.labels[rows], logits[-1], side) | metrics
            curves[side] = (logits[:-1].argmax(axis=2) == folders.labels[rows]).mean(axis=1).tolist()
    log.info(scores.report(metrics, folders.classes))
    metrics |= {"classes": folders.classes, **geometry._asdict(), **holdout.file_names(folders, split)}
    metrics["accuracy_over_time"] = {"milliseconds": (times / 1000).tolist(), **curves}
    metrics["train_digests"] = [files.file_digest(folders.files[row]) for row in split.train]
    figures = {
        "confusion.png": tf_spline.plot.confusion_matrix(metrics["confusion_matrix"], folders.classes),
        "accuracy_over_time.png": tf_spline.plot.accuracy_over_time(times / 1000, curves),
    }
    return Result(model, metrics, figures.items())


RECIPE = Recipe(
    name="events",
    help="Classify your own event camera's recordings, given as a folder per class.",
    settings=Settings,
    load=lambda settings: recordings.recording_folder(settings.data),
    train=train,
    content=lambda data: (data.folders.labels, data.folders.groups, data.folders.sides, data.summaries),
    reader=lambda metrics: Reader(
        lambda file: tf_spline.Graph(events=inference.read_for_run(file, metrics)),
        tf_spline.io.EVENT_SUFFIXES,
    ),
    predict=Command(StreamOptions, lambda given: inference.rows(given.run, given.paths, given.stream)),
    evaluate=Command(EvaluateOptions, lambda given: inference.evaluate(given.run, given.data)),
    environment=ONEDNN,
)
