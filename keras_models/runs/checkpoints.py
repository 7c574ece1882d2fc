"""The state of an unfinished training, from which it resumes exactly.

Keras's `BackupAndRestore` would not do. It overwrites its weights in place and then writes the epoch to
another file, so a kill can leave them damaged or out of step, and it keeps no history and no random seeds.
"""

import dataclasses
import io
import json
import time
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np

from tf_spline.storage import atomic_write, read_npz

_INTERVAL = 50  # In multiples of the last checkpoint's writing time, so that they cost at most 2%.


@dataclasses.dataclass
class Progress:
    epochs: int = 0
    seconds: float = 0.0
    history: dict[str, list[float]] = dataclasses.field(default_factory=dict)


def pack(model: keras.Model, progress: Progress) -> bytes:
    """Returns a checkpoint: the weights, seeds and optimizer of a compiled model, and `progress`."""
    content = io.BytesIO()
    arrays = [variable.numpy() for variable in _variables(model)]
    np.savez(content, *arrays, progress=json.dumps(dataclasses.asdict(progress)))
    return content.getvalue()


def restore(model: keras.Model, checkpoint: bytes) -> Progress:
    """Undoes `pack`, on a model that was built and compiled in the same way."""
    try:
        stored = read_npz(io.BytesIO(checkpoint))
        for number, variable in enumerate(_variables(model)):
            variable.assign(stored[f"arr_{number}"])
        return Progress(**json.loads(str(stored["progress"])))
    except (ValueError, KeyError) as error:
        raise ValueError(
            f"The run's checkpoint is damaged ({error}). Delete the folder to start anew."
        ) from None


class CheckpointCallback(keras.callbacks.Callback):
    """Adds each epoch to `progress`, and keeps a checkpoint in `file`. It skips some if epochs are short.

    It stops the training once `until` is true of the history, which unlike the state of Keras's
    `EarlyStopping` survives resuming.
    """

    def __init__(self, progress: Progress, file: Path | None, until: Callable[[dict], bool]) -> None:
        super().__init__()
        self.progress, self.file, self.until = progress, file, until
        self._start, self._due = time.monotonic() - progress.seconds, 0.0

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        now = time.monotonic()
        self.progress.epochs, self.progress.seconds = epoch + 1, now - self._start
        for name, value in logs.items():
            self.progress.history.setdefault(name, []).append(float(value))
        self.model.stop_training |= self.until(self.progress.history)
        if self.file and (now >= self._due or self.model.stop_training or epoch + 1 == self.params["epochs"]):
            with atomic_write(self.file) as draft:
                draft.write_bytes(pack(self.model, self.progress))
            self._due = now + _INTERVAL * (time.monotonic() - now)


def _variables(model: keras.Model) -> list[keras.Variable]:
    if not model.optimizer.built:
        with model.distribute_strategy.scope():
            model.optimizer.build(model.trainable_variables)
    return [*model.variables, *model.optimizer.variables]
