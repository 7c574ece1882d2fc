"""Trains on random time windows of each recording, shifted and distorted."""

import dataclasses
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_spline
from keras_models import splinecnn
from keras_models.datasets.class_folders import ClassFolders
from keras_models.datasets.recordings import read_recording
from keras_models.datasets.splits import Split
from keras_models.recipes import augmented, fitting
from keras_models.recipes.events import Settings
from keras_models.recipes.events.scales import Geometry
from keras_models.recipes.recipe import Result

_BUDGET = 30_000  # Examples in a default training.
_MIN_STEPS_PER_EPOCH = 5
_MIN_WINDOW = 0.25  # As a share of the recording. Windows of all lengths teach the model to answer early.
_MAX_SHIFT, _MAX_DISTORTION = 0.09, 0.15  # The shift is a share of the sensor's shorter side.
_LABEL_SMOOTHING = 0.1


@dataclasses.dataclass(frozen=True)
class Examples:
    folders: ClassFolders
    sensor_size: list[int]
    max_events: int

    def draw(self, row: int, rng: np.random.Generator | None) -> np.ndarray:
        """Returns an augmented window of a recording, or without `rng` its middle."""
        events = read_recording(self.folders.files[row])
        if rng is None:
            return events[max(len(events) - self.max_events, 0) // 2 :][: self.max_events]
        share = min(_MIN_WINDOW ** rng.random(), self.max_events / len(events))
        window = tf_spline.data.random_time_window(events, share * (events[-1, 2] - events[0, 2]), rng)
        shift = _MAX_SHIFT * min(self.sensor_size)
        return tf_spline.data.random_shift(
            window[: self.max_events], self.sensor_size, shift, _MAX_DISTORTION, rng
        )

    def batches(self, numbered_rows: tf.data.Dataset, seed: int | None) -> tf.data.Dataset:
        """Loads each batch of rows. Its number seeds it, so a resumed run draws the same windows."""

        def load(number: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            rng = None if seed is None else np.random.default_rng([seed, int(number)])
            windows = [self.draw(row, rng) for row in rows]
            return np.concatenate(windows), np.array(list(map(len, windows)), np.int32)

        def batch(number: tf.Tensor, rows: tf.Tensor) -> tuple[Any, tf.Tensor]:
            events, counts = tf.numpy_function(load, [number, rows], (tf.int64, tf.int32), stateful=False)
            inputs = {
                "events": tf.ensure_shape(events, (None, 4)),
                "node_counts": tf.ensure_shape(counts, [None]),
            }
            return inputs, tf.one_hot(tf.gather(self.folders.labels, rows), len(self.folders.classes))

        options = tf.data.Options()
        options.autotune.enabled = False  # Its thread can delay the end of each epoch by a second.
        return numbered_rows.map(batch).prefetch(2).with_options(options)


def train(
    folders: ClassFolders,
    split: Split,
    geometry: Geometry,
    settings: Settings,
    trainer: fitting.Trainer | None,
) -> Result:
    """Trains on `split.train`, with the accuracy on `split.validation` after each epoch."""
    return augmented.train(
        lambda: splinecnn.event_classifier(num_classes=len(folders.classes), **geometry._asdict()),
        Examples(folders, geometry.sensor_size, settings.max_events).batches,
        split,
        folders.labels,
        settings,
        budget=_BUDGET,
        min_steps=_MIN_STEPS_PER_EPOCH,
        trainer=trainer,
        compile=_compile,
    )


def _compile(model: keras.Model, optimizer: keras.Optimizer) -> None:
    loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=_LABEL_SMOOTHING)
    model.compile(optimizer, loss, metrics=["accuracy"])
