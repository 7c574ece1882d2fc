"""`tf-spline demo`, and its task: digits as graphs of their inked points."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from etils import epy

from keras_models.recipes import mnist
from keras_models.recipes.digits import TEST_BATCH_SIZE, TrainAndTest, examples, read_digit
from keras_models.recipes.recipe import Command, Recipe, Result
from keras_models.recipes.settings import Options, TrainingSettings, option

with epy.lazy_imports():
    import keras
    import numpy as np
    import tensorflow as tf

    import tf_spline
    from keras_models import prediction, runs, splinecnn
    from keras_models.datasets import digits, image_files
    from keras_models.recipes import fitting

_GRAPH_EPOCHS = 20
_RFNN_IMAGES, _RFNN_EPOCHS = 300, 80  # The paper has 1,000 epochs.

log = logging.getLogger(__name__)


class DemoOptions(Options):
    out: Path | None = option(None, "keep the runs in this folder", "DIR")
    epochs: int | None = option(None, "a shorter or longer training", "N")


def demo(options: DemoOptions) -> None:
    """Train on real data that needs no download, then export the models and reload them."""
    with tempfile.TemporaryDirectory(prefix="tf-spline-demo-") as scratch:
        out = Path(options.out or scratch)
        with (
            runs.new_run(out / "digit_graphs", RECIPE.name, seed=0) as graph_run,
            runs.new_run(out / "rfnn", mnist.RECIPE.name, seed=0) as image_run,
        ):
            log.info("1. SplineCNN on handwritten digits, each as a graph of its inked points.")
            training, test = digits.bundled_digits()
            graph_run.save(*train((training, test), TrainingSettings(epochs=options.epochs or _GRAPH_EPOCHS)))
            graphs = map(digits.ink_graph, *test)
            _try_export(graph_run.path, tf_spline.data.graph_dataset(graphs, TEST_BATCH_SIZE))

            log.info(f"\n2. Structured receptive fields on just {_RFNN_IMAGES} digits, as images.")
            few = training.sample(_RFNN_IMAGES, seed=0)
            image_run.save(*mnist.train((few, test), mnist.Settings(epochs=options.epochs or _RFNN_EPOCHS)))
            _try_export(image_run.path, examples(test).batch(TEST_BATCH_SIZE))
    if options.out is None:
        log.info("The demo's files are now deleted. Pass `--out DIR` to keep them.")


def train(data: TrainAndTest, settings: TrainingSettings, trainer: fitting.Trainer | None = None) -> Result:
    """Trains on the graphs of the training digits, and scores those of the test digits."""
    graphs, test = (list(map(digits.ink_graph, *part)) for part in data)
    keras.utils.set_random_seed(settings.seed)
    # No edge is longer than the radius that made it, so the longest is a safe scale.
    network: dict[str, Any] = {"pool_rounds": 0, "local": False, "dropout": 0, "robust": False}
    return fitting.train(
        lambda: splinecnn.graph_classifier(graphs[0], 10, (32, 64, 64), **network),
        lambda steps: fitting.adam(fitting.cosine(settings.learning_rate, steps)),
        tf_spline.data.graph_dataset(graphs, settings.batch_size, shuffle=True, seed=settings.seed),
        settings,
        trainer,
        compile=fitting.compile_graph_classifier,
        test=tf_spline.data.graph_dataset(test, TEST_BATCH_SIZE),
    )


def _try_export(run: Path, batches: Iterable[tuple[Any, Any]]) -> None:
    reloaded = tf.saved_model.load(str(run / "saved_model"))
    pairs = [(labels, np.argmax(reloaded.serve(inputs), axis=1)) for inputs, labels in batches]
    labels, predicted = np.concatenate(pairs, axis=1)
    accuracy = np.mean(predicted == labels)
    log.info(f"The reloaded SavedModel reads {accuracy:.1%} of {len(labels):,} unseen digits right.")
    log.info(f"  true:      {' '.join(map(str, labels[:30]))}")
    log.info(f"  predicted: {' '.join(map(str, predicted[:30]))}")


def _read_graph(file: Path) -> tf_spline.Graph:
    return digits.ink_graph(read_digit(file))


RECIPE = Recipe(
    name="digit_graphs",
    help="Classify digits as graphs of their inked points.",
    settings=None,
    load=lambda _: digits.bundled_digits(),
    train=train,
    reader=lambda _: prediction.graph_reader(_read_graph, image_files.IMAGE_SUFFIXES),
    commands={"demo": Command(DemoOptions, demo)},
)
