"""The folder that a training run writes: whole or not at all, and never over another run."""

import contextlib
import fcntl
import importlib
import itertools
import json
import shutil
import time
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_models.csv_output import write_rows

if TYPE_CHECKING:
    import keras
    from matplotlib.figure import Figure

FORMAT_VERSION = 1  # Raise it when a key of metrics.json changes its meaning.
_STAGING = ".unfinished"
_METRICS = "metrics.json"  # It arrives last, and so marks a run as complete.


class RunFolder:
    """A folder reserved by `new_run`."""

    def __init__(self, path: Path, header: dict[str, Any]) -> None:
        self.path = path
        self._header = header
        self._start = time.monotonic()

    def save(
        self,
        model: "keras.Model",
        metrics: dict[str, Any],
        figures: Iterable[tuple[str, "Figure"]] = (),
        tables: Iterable[tuple[str, Iterable[Iterable[object]]]] = (),
    ) -> None:
        """Writes the model in both formats, `metrics`, their `history` as curves, figures and CSV tables.

        `metrics` must be finite and fit for JSON.
        """
        from tf_spline.plot import curves

        staging = self.path / _STAGING
        record = {"format_version": FORMAT_VERSION, **self._header, **metrics}
        record |= {"seconds": round(time.monotonic() - self._start, 1), "versions": versions()}
        (staging / _METRICS).write_text(json.dumps(record, indent=2, allow_nan=False) + "\n")
        model.save(staging / "model.keras")
        model.export(str(staging / "saved_model"), verbose=False)
        contents = ["model.keras", "saved_model"]
        for name, figure in itertools.chain([("curves.png", curves(metrics["history"]))], figures):
            (staging / name).parent.mkdir(exist_ok=True)
            figure.savefig(staging / name)
            contents.append(Path(name).parts[0])
        for name, rows in tables:
            with (staging / name).open("w", newline="", encoding="utf-8") as stream:
                write_rows(stream, rows)
            contents.append(name)
        contents = [*dict.fromkeys(contents), _METRICS]
        for name in contents:
            (staging / name).rename(self.path / name)
        print(f"Saved {', '.join(contents)} in {self.path}")


@contextlib.contextmanager
def new_run(path: Path, task: str, seed: int) -> Iterator[RunFolder]:
    """Reserves `path`, which must be new or empty, before any time is spent on training.

    Results are written to a hidden folder inside it and moved into place when all are complete. If the
    block fails, nothing is left behind.
    """
    importlib.import_module("matplotlib")  # Its absence must not first show when a trained model is saved.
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
            yield RunFolder(path, {"task": task, "seed": seed})
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            if is_new and not any(path.iterdir()):
                path.rmdir()


def is_complete(path: Path) -> bool:
    """Whether `path` holds a finished run."""
    return (path / _METRICS).is_file()


def read_metrics(path: Path) -> dict[str, Any]:
    """Returns what the finished run in `path` recorded."""
    if not is_complete(path):
        raise ValueError(f"{path} is not a finished run: it has no metrics.json.")
    try:
        return json.loads((path / _METRICS).read_bytes())
    except ValueError as error:
        raise ValueError(f"Cannot read {path / _METRICS}: {error}") from None


def load_run(path: Path, tasks: Container[str]) -> tuple["keras.Model", dict[str, Any]]:
    """Returns the model and the metrics of a finished run, which must be of one of these tasks."""
    import keras

    importlib.import_module("tf_spline")  # It registers its layers.
    metrics = read_metrics(path)
    task, version = str(metrics.get("task")), metrics.get("format_version")
    if task not in tasks or version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"This release cannot apply {path}, of task {task!r} and format {version}.")
    return keras.saving.load_model(path / "model.keras", compile=False), metrics


def versions() -> dict[str, str]:
    """Returns the versions of the libraries that a saved model depends on."""
    import keras
    import numpy
    import tensorflow

    import tf_spline

    return {module.__name__: module.__version__ for module in (tf_spline, tensorflow, keras, numpy)}


def _check_unused(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(entry.name != _STAGING for entry in path.iterdir())):
        raise FileExistsError(f"{path} exists and is not an empty folder. Choose another --out.")
