"""What a task defines, so that the command can train it, evaluate it and predict with it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from etils import epy

from keras_models.recipes.settings import Options, TrainingSettings, data_option, option

with epy.lazy_imports():
    import keras

    from keras_models import prediction

Metrics = dict[str, Any]
Rows = Iterator[list[object]]  # A header, and then the rows of a table.

# oneDNN is off on many CPUs, and the gradient of TensorFlow's other max pooling is several times slower.
ONEDNN = {"TF_ENABLE_ONEDNN_OPTS": "1"}


@dataclasses.dataclass
class Result:
    """What a recipe's `train` returns. It unpacks as `model, metrics`.

    Attributes:
        model: the trained model.
        metrics: the content of metrics.json.
        files: more for the run folder, by file name: matplotlib figures, the rows of CSV tables, and
            functions that write to a given path.
    """

    model: keras.Model
    metrics: Metrics
    files: Iterable[tuple[str, Any]] = ()

    def __iter__(self) -> Iterator[Any]:
        return iter((self.model, self.metrics))


class Reader(NamedTuple):
    """Turns a file into a graph or into a batch of one, and tells which files of a folder to read.

    Where a file's vertices are not the graph's nodes, `read` returns the graph and each vertex's node.
    """

    read: Callable[[Path], Any]
    suffixes: Sequence[str]
    per_node: bool = False  # Whether the model classifies each node, or else the whole file.
    # From the model and the run folder, for a task that does more than apply the model once to what it reads.
    classifier: Callable[[keras.Model, Path], prediction.Classifier] | None = None


class Command(NamedTuple):
    """A function of one `Options` object. Its docstring's first line is the command's help."""

    options: type[Options] | None  # Without it, the function gets the given values by name.
    run: Callable[[Any], Any]
    environment: Mapping[str, str] = {}  # Defaults for variables that TensorFlow reads when it loads.


class RunOptions(Options):
    run: Path = option(None, "a folder that `train` or `demo` wrote", "RUN", positional=True)


class PredictOptions(RunOptions):
    paths: list[Path] = option(None, "files, or folders of them", "PATH", positional=True)


class EvaluateOptions(RunOptions):
    data: Path = data_option("labelled data, laid out as for `train`")


_PREDICT_FILES = Command(PredictOptions, lambda given: prediction.Predictor(given.run).rows(given.paths))
_EVALUATE_FOLDERS = Command(
    EvaluateOptions, lambda given: prediction.Predictor(given.run).evaluate(given.data)
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """A task.

    Attributes:
        name: as in `tf-spline train NAME`. Run folders record it, so it never changes.
        help: one sentence for `--help`.
        settings: gives the options of `train`, their defaults, and what must stay the same on resuming.
            Without it, the task is not offered under `train`.
        load: from the settings to the data, or to a context manager that yields it.
        train: from the data, the settings and a `Trainer` to a `Result`.
        content: the part of the data that identifies it, wherever its files lie. By default, all of it.
        reader: from a run's metrics to the `Reader` that prepares files as its training data were.
        predict: returns `Rows`. By default it applies the model to each file, through `reader`.
        evaluate: returns scores. By default it does the same on a folder per class.
        commands: further commands that belong to the task, by name.
        environment: as in `Command`, for `train`.
    """

    name: str
    help: str
    settings: type[TrainingSettings] | None
    load: Callable[[Any], Any]
    train: Callable[..., Result]
    content: Callable[[Any], Any] = lambda data: data
    reader: Callable[[Metrics], Reader] | None = None
    predict: Command = _PREDICT_FILES
    evaluate: Command = _EVALUATE_FOLDERS
    commands: Mapping[str, Command] = dataclasses.field(default_factory=dict)
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)
