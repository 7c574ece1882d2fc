"""What every `train` task does around its recipe: the run folder, resuming, and `--distribute`."""

import argparse
import contextlib
import json
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from keras_models.runs import RunFolder, new_run, versions
from keras_models.storage import digest

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

    from keras_models.recipes.trainer import Trainer

# These may change before a run resumes. Data is known by its content, wherever it lies.
_NOT_SETTINGS = ("run", "debug", "out", "distribute", "cache", "data", "table", "scans")


class Training:
    """One worker's part in a run. Only the chief has the folder."""

    def __init__(
        self, settings: dict[str, Any], folder: RunFolder | None, strategy: "tf.distribute.Strategy | None"
    ) -> None:
        self._settings, self._folder, self._strategy = settings, folder, strategy
        self._devices = strategy.num_replicas_in_sync if strategy else 1

    def trainer(self, data: Iterable[Any]) -> "Trainer":
        """Returns the recipe's trainer. `data` is all that it will learn from, as bytes and arrays."""
        from keras_models.recipes.trainer import Trainer
        from tf_spline.distribute import same_on_all_workers

        source = {"data": digest(data), "release of tf_spline": versions()["tf_spline"]}
        if self._strategy:
            for name, value in (self._settings | source).items():
                if not same_on_all_workers(self._strategy, json.dumps(value).encode()):
                    raise ValueError(
                        f"The workers differ in their {name}. Give each the same command and data."
                    )
            print(f"Training on {self._devices} {'device' if self._devices == 1 else 'devices'}.", flush=True)
        self._trainer = Trainer(self._strategy, self._folder.checkpoints(source) if self._folder else None)
        return self._trainer

    def warn_of_idle_devices(self, batch_size: int, advice: str) -> None:
        if batch_size < self._devices:
            print(
                f"Warning: only {batch_size} of {self._devices} devices will have work. {advice}",
                file=sys.stderr,
            )

    def save(self, model: "keras.Model", metrics: dict[str, Any], *extras: Iterable) -> None:
        """`RunFolder.save`, which the other workers wait for: their exit would look like a crash."""
        from tf_spline.distribute import broadcast

        if self._folder:
            self._folder.earlier_seconds = self._trainer.earlier_seconds
            self._folder.save(model, metrics | {"devices": self._devices}, *extras)
        if self._strategy:
            broadcast(self._strategy, b"")


@contextlib.contextmanager
def start_training(args: argparse.Namespace, task: str) -> Iterator[Training]:
    """Joins the other workers, if any, and reserves `--out` on the chief."""
    options = {
        f"--{name.replace('_', '-')}": vars(args)[name] for name in vars(args) if name not in _NOT_SETTINGS
    }
    settings = {"task": task} | dict(sorted(options.items()))
    with contextlib.ExitStack() as stack:
        strategy = folder = None
        if args.distribute:
            from keras_models.cluster import all_devices

            strategy = stack.enter_context(all_devices())
        if strategy is None or strategy.extended.should_checkpoint:
            folder = stack.enter_context(new_run(args.out, task, args.seed, settings))
        yield Training(settings, folder, strategy)
