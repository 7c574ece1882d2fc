"""The folder that a training run writes: atomically, and never over another run.

Until the run ends, everything is in a hidden folder inside it: a lock, the settings, the checkpoints, and
finally the results, which are moved up when all are complete.
"""

import contextlib
import fcntl
import importlib
import json
import logging
import shutil
import time
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy
import tensorflow

import tf_spline
from keras_models.runs.csv_output import write_rows
from tf_spline.storage import atomic_write

FORMAT_VERSION = 2  # Raise it when an earlier release would misread metrics.json.
_STAGING = ".unfinished"
_METRICS = "metrics.json"  # It arrives last, and so marks a run as complete.
_RECORD, _CHECKPOINTS, _RESULTS = "run.json", "checkpoints", "results"  # In `_STAGING`.

log = logging.getLogger(__name__)


class Diverged(ValueError):
    """A training that would fail again if it resumed."""


class RunFolder:
    """A folder reserved by `new_run`."""

    def __init__(self, path: Path, header: dict[str, Any], settings: dict[str, Any]) -> None:
        self.path = path
        self.earlier_seconds = 0.0
        self._header, self._settings, self._staging = header, settings, path / _STAGING
        self._start = time.monotonic()
        if _can_resume(path):
            self._check_same("settings", settings)
        else:
            for name in (_CHECKPOINTS, _RESULTS):
                shutil.rmtree(self._staging / name, ignore_errors=True)

    def checkpoints(self, source: dict[str, str]) -> Path:
        """Returns the folder for checkpoints. Any in it come from these settings and this `source`."""
        if _can_resume(self.path):
            self._check_same("source", source)
        record = {"settings": self._settings, "source": source}
        with atomic_write(self._staging / _RECORD) as draft:
            draft.write_text(json.dumps(record))
        (self._staging / _CHECKPOINTS).mkdir(exist_ok=True)
        return self._staging / _CHECKPOINTS

    def save(
        self, model: keras.Model, metrics: dict[str, Any], files: Iterable[tuple[str, Any]] = ()
    ) -> None:
        """Writes the model in both formats, `metrics`, their `history` as curves, and `Result.files`.

        `metrics` must be finite and fit for JSON.
        """
        results = self._staging / _RESULTS
        if not results.exists():  # Or else the last command was killed while it moved them.
            with atomic_write(results) as draft:
                self._write(draft, model, metrics, files)
        names = sorted((entry.name for entry in results.iterdir()), key=lambda name: (name == _METRICS, name))
        for name in names:
            (results / name).rename(self.path / name)
        log.info(f"Saved {', '.join(names)} in {self.path}")

    def _write(self, draft: Path, model: keras.Model, metrics: dict[str, Any], files: Iterable) -> None:
        draft.mkdir()
        seconds = self.earlier_seconds + time.monotonic() - self._start
        record = {"format_version": FORMAT_VERSION, **self._header, **metrics}
        record |= {"seconds": round(seconds, 1), "versions": versions()}
        (draft / _METRICS).write_text(json.dumps(record, indent=2, allow_nan=False) + "\n")
        model.save(draft / "model.keras")
        model.export(str(draft / "saved_model"), verbose=False)
        tf_spline.plot.curves(metrics["history"]).savefig(draft / "curves.png")
        for name, content in files:
            (draft / name).parent.mkdir(exist_ok=True)
            if name.endswith(".csv"):
                with (draft / name).open("w", newline="", encoding="utf-8") as stream:
                    write_rows(stream, content)
            elif callable(content):
                content(draft / name)
            else:
                content.savefig(draft / name)

    def _check_same(self, part: str, values: dict[str, Any]) -> None:
        earlier = json.loads((self._staging / _RECORD).read_bytes())[part]
        for name, value in json.loads(json.dumps(values)).items():
            if earlier.get(name) != value:
                was = "not given" if earlier.get(name) is None else earlier[name]
                difference = name if name == "data" else f"{name} ({was})"
                raise FileExistsError(
                    f"{self.path} holds an unfinished run that differs in its {difference}. "
                    "Repeat its command to resume it, or choose another --out or delete the folder."
                )


@contextlib.contextmanager
def new_run(path: Path, task: str, seed: int, settings: dict[str, Any] | None = None) -> Iterator[RunFolder]:
    """Reserves `path`, before any time is spent on training.

    It must be new, or empty, or hold an unfinished run of the same `settings`. If the block fails, nothing
    is left behind but checkpoints that are worth resuming.
    """
    importlib.import_module("matplotlib")  # If it is missing, fail before the training.
    is_new = not path.exists()
    _check_unused(path)
    staging = path / _STAGING
    staging.mkdir(parents=True, exist_ok=True)
    # The system drops this lock when the process dies, so a killed run does not block the next.
    with (staging / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FileExistsError(f"Another run is writing to {path}. Choose another --out.") from None
        try:
            _check_unused(path)  # Another run may have finished since the first look.
            yield RunFolder(path, {"task": task, "seed": seed}, settings or {"task": task})
        except Diverged:
            (staging / _RECORD).unlink(missing_ok=True)
            raise
        finally:
            if not _can_resume(path):
                shutil.rmtree(staging, ignore_errors=True)
            if is_new and not any(path.iterdir()):
                path.rmdir()


def is_complete(path: Path) -> bool:
    """Whether `path` holds a finished run."""
    return (path / _METRICS).is_file()


def read_metrics(path: Path, tasks: Container[str] | None = None) -> dict[str, Any]:
    """Returns what the finished run in `path` recorded. With `tasks`, it must be a run of one of them."""
    if not is_complete(path):
        advice = " Repeat its command to resume it." if _can_resume(path) else ""
        raise ValueError(f"{path} is not a finished run: it has no metrics.json.{advice}")
    try:
        metrics = json.loads((path / _METRICS).read_bytes())
        task, version = str(metrics.get("task")), metrics.get("format_version")
    except (ValueError, AttributeError) as error:
        raise ValueError(f"Cannot read {path / _METRICS}: {error}") from None
    if tasks is not None and (task not in tasks or version not in range(1, FORMAT_VERSION + 1)):
        raise ValueError(f"Cannot apply {path} in this way: its task is {task!r}, and its format {version}.")
    return metrics


def load_run(path: Path, tasks: Container[str]) -> tuple[keras.Model, dict[str, Any]]:
    """Returns the model and the metrics of a finished run, which must be of one of these tasks."""
    metrics = read_metrics(path, tasks)
    return keras.saving.load_model(path / "model.keras", compile=False), metrics


def versions() -> dict[str, str]:
    """Returns the versions of the libraries that a saved model depends on."""
    return {module.__name__: module.__version__ for module in (tf_spline, tensorflow, keras, numpy)}


def _can_resume(path: Path) -> bool:
    staging = path / _STAGING
    return (
        not is_complete(path) and (staging / _RECORD).exists() and any(staging.glob(f"{_CHECKPOINTS}/*.npz"))
    )


def _check_unused(path: Path) -> None:
    if _can_resume(path) and (path / _STAGING / _RESULTS).exists():
        return  # Some results may have been moved up.
    if path.exists() and (not path.is_dir() or any(entry.name != _STAGING for entry in path.iterdir())):
        raise FileExistsError(f"{path} exists and is not an empty folder. Choose another --out.")
