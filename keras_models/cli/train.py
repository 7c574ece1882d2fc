"""`train`: what happens around every recipe. It reserves the run folder, joins the workers, and saves."""

from __future__ import annotations

import contextlib
import functools
import json
import logging
from pathlib import Path
from typing import Any

from etils import epy

from keras_models.cli.options import read_options
from keras_models.recipes.recipe import Command, Recipe
from keras_models.recipes.settings import Options, flag, option

with epy.lazy_imports():
    import tensorflow as tf

    from keras_models import runs
    from keras_models.recipes import fitting
    from keras_models.runs import devices
    from tf_spline import distribute, storage

log = logging.getLogger(__name__)


class Destination(Options):
    """Where a training runs and is saved. These may change before it resumes."""

    out: Path = option(None, "a new folder, or an unfinished run to resume", "RUN", required=True)
    distribute: bool = option(False, "share each batch among all GPUs, here or on the workers in TF_CONFIG")


def command(recipe: Recipe) -> Command:
    """`train` for one task. Its options are the recipe's settings and the `Destination`."""
    assert recipe.settings
    options = type("TrainOptions", (recipe.settings, Destination), {})
    return Command(options, functools.partial(_train, recipe), recipe.environment)


def _train(recipe: Recipe, options: Any) -> None:
    assert recipe.settings
    settings = read_options(recipe.settings, vars(options))
    cache = getattr(settings, "cache", None)
    if cache and cache.expanduser().resolve().is_relative_to(options.out.resolve()):
        raise ValueError("--cache must lie outside --out, which holds nothing but the run.")
    identity = {"task": recipe.name} | {flag(name): value for name, value in settings.record().items()}
    with contextlib.ExitStack() as stack:
        strategy = stack.enter_context(devices.all_devices()) if options.distribute else None
        folder = None  # Only the chief has one.
        if strategy is None or strategy.extended.should_checkpoint:
            folder = stack.enter_context(runs.new_run(options.out, recipe.name, settings.seed, identity))

        data = recipe.load(settings)
        if isinstance(data, contextlib.AbstractContextManager):
            data = stack.enter_context(data)
        digest = storage.digest(recipe.content(data))
        source = {"data": digest, "release of tf_spline": runs.versions()["tf_spline"]}
        count = _check_workers(strategy, identity | source, settings.batch_size or 1) if strategy else 1

        trainer = fitting.Trainer(strategy, folder.checkpoints(source) if folder else None)
        try:
            result = recipe.train(data, settings, trainer)
        except tf.errors.ResourceExhaustedError as error:
            raise OSError("Training ran out of memory. Try a smaller --batch-size.") from error
        if folder:
            metrics = result.metrics | {"devices": count, "data_digest": digest}
            folder.earlier_seconds = trainer.earlier_seconds
            folder.save(result.model, metrics, result.files)
        if strategy:  # The other workers wait for the chief, to which their exit would look like a crash.
            distribute.broadcast(strategy, b"")


def _check_workers(strategy: tf.distribute.Strategy, identity: dict[str, Any], batch_size: int) -> int:
    """Returns the number of devices."""
    for name, value in identity.items():
        if not distribute.same_on_all_workers(strategy, json.dumps(value).encode()):
            raise ValueError(f"The workers differ in their {name}. Give each the same command and data.")
    count = strategy.num_replicas_in_sync
    log.info(f"Training on {count} {'device' if count == 1 else 'devices'}.")
    if batch_size < count:
        log.warning(f"only {batch_size} of {count} devices will have work, since each takes whole examples.")
    return count
