"""Applies a finished run to new files, which it prepares as that run's training data were.

Runs on brain scans are applied by `scan_prediction`.
"""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_spline
from keras_models import scores
from keras_models.datasets.class_folders import class_folders
from keras_models.datasets.files import data_files, file_digest, one_per_pair
from keras_models.progress import progress_bar
from keras_models.recipes import all_recipes
from keras_models.recipes.correspondence.wide_softmax import best_classes
from keras_models.recipes.recipe import EvaluateOptions, Metrics, Reader, Rows
from keras_models.runs import load_run
from tf_spline.storage import read_npz

Classifier = Callable[[Any], tuple[np.ndarray, np.ndarray]]  # To classes and their probabilities.

_MAX_LISTED_ERRORS = 10

log = logging.getLogger(__name__)


class Predictor:
    """The model of a finished run, with that run's preparation of files.

    Args:
        path: the run folder.

    Attributes:
        per_node: whether it classifies each node of a file, or else the whole file.
    """

    def __init__(self, path: Path) -> None:
        readers = {name: recipe.reader for name, recipe in all_recipes().items() if recipe.reader}
        self.model, self.metrics = load_run(Path(path), readers)
        self.task = self.metrics["task"]
        self._read, self.suffixes, self.per_node, classifier = readers[self.task](self.metrics)
        self._path, self._has_own_classifier = Path(path), classifier is not None
        self._classify = classifier(self.model, self._path) if classifier else best_classes(self.model)

    def __call__(self, file: Path) -> tuple[list[int] | list[str], np.ndarray]:
        """Returns the most likely classes, by name if the run has names, and their probabilities."""
        inputs, rows = self._inputs(Path(file))
        classes, probabilities = (each[rows] for each in self._classify(inputs))
        if not np.isfinite(probabilities).all():
            raise ValueError(f"The model's output for {file} is not finite.")
        names = self.metrics.get("classes")
        return [names[number] for number in classes] if names else classes.tolist(), probabilities

    def rows(self, files: Sequence[Path], also: Callable[..., None] = lambda *_: None) -> Rows:
        """The table of `tf-spline predict`. `also` gets each file, its classes and their probabilities."""

        def file_rows(file: Path) -> Iterator[list[object]]:
            labels, probabilities = self(file)
            also(file, labels, probabilities)
            for element, (label, probability) in enumerate(zip(labels, probabilities, strict=True)):
                yield [str(file), *[element] * self.per_node, label, f"{probability:.4f}"]

        element = "face" if self.metrics.get("per") == "face" else "node"
        header = ["file", *[element] * self.per_node, "prediction", "probability"]
        return table(header, find_files(files, self.suffixes), file_rows)

    def evaluate(self, path: Path) -> Metrics:
        """Returns the scores on a folder or an archive that has a folder per class, or labelled shapes."""
        if self._has_own_classifier:
            return all_recipes()[self.task].evaluate.run(EvaluateOptions(run=self._path, data=Path(path)))
        names = self.metrics.get("classes") or list(map(str, range(self.model.output.shape[-1])))
        with data_files(path) as files:
            data = class_folders(_readable(files, self.suffixes, path), path, names)
            labels = class_numbers(data.classes, names, path)[data.labels]
            seen = training_overlap(self.metrics, list(map(file_digest, data.files)))
            files = progress_bar(data.files, "Evaluating")
            logits = np.concatenate([self.model.predict_on_batch(self._inputs(file)[0]) for file in files])
        return scores.class_scores(labels, logits) | {"classes": names} | seen

    def _inputs(self, file: Path) -> tuple[Any, Any]:
        """The model's inputs, and the rows of its output that belong to the file."""
        content = self._read(file)
        inputs, rows = content if isinstance(content, tuple) else (content, slice(None))
        return batch_for(self.model, inputs, file) if isinstance(inputs, tf_spline.Graph) else inputs, rows


def find_files(paths: Sequence[Path], suffixes: Sequence[str]) -> list[Path]:
    """Replaces each folder by its files with these suffixes, at any depth."""
    files = []
    for path in paths:
        if path.is_file():
            files.append(path)
        elif path.is_dir():
            with data_files(path) as inside:
                files += _readable(inside, suffixes, path)
        else:
            raise FileNotFoundError(f"There is no file at {path}, and no folder.")
    return files


def table(
    header: Sequence[str], items: Sequence[Any], rows: Callable[[Any], Iterable[list]], noun: str = "files"
) -> Rows:
    """Yields the header and each item's rows. A bad item stops no other: the error follows their rows."""
    yield list(header)
    errors = []
    for item in progress_bar(items, "Predicting", disable=sys.stdout.isatty()):  # Rows would break a bar.
        try:
            yield from rows(item)
        except ValueError as error:
            errors.append(str(error).rstrip("."))
    if errors:
        causes = "; ".join(errors[:_MAX_LISTED_ERRORS])
        raise ValueError(f"{len(errors):,} of {len(items):,} {noun} have no prediction. {causes}.")


def class_numbers(found: Sequence[str], known: Sequence[str], source: Path) -> np.ndarray:
    """The run's number for each class that was found. Letter case counts only if the run's names need it."""
    numbers = {name.casefold(): n for n, name in enumerate(known)} | {name: n for n, name in enumerate(known)}
    if unknown := [name for name in found if name not in numbers and name.casefold() not in numbers]:
        raise ValueError(f"{source} has the class {unknown[0]}, but the run knows only {', '.join(known)}.")
    return np.array([numbers[name if name in numbers else name.casefold()] for name in found])


def training_overlap(metrics: Metrics, digests: Sequence[str]) -> Metrics:
    """`overlap` for examples with these digests, in a run that may have recorded `train_digests`."""
    known = set(metrics.get("train_digests", ()))
    return overlap(sum(each in known for each in digests) if known else None, len(digests))


def overlap(trained: int | None, count: int) -> Metrics:
    """The entries that tell how many examples were scored, and how many were not held out, if known."""
    if trained:
        log.warning(f"{trained:,} of these {count:,} examples are training data, which inflates the scores.")
    return {"examples": count, "training_examples": trained}


def graph_reader(
    read: Callable[[Path], Any] | None, suffixes: Sequence[str], per_node: bool = False
) -> Reader:
    """A `Reader` that also takes graphs stored by `np.savez`."""

    def read_any(file: Path) -> Any:
        return read(file) if read and file.suffix.lower() != ".npz" else _stored_graph(file)

    return Reader(read_any, (*suffixes, ".npz"), per_node)


def batch_for(model: keras.Model, graph: tf_spline.Graph, source: Path) -> dict[str, tf.Tensor]:
    """One graph as the model's inputs. Errors name `source`."""
    if graph.num_nodes == 0:
        raise ValueError(f"{source} gives a graph without nodes.")
    arrays = tf_spline.data.as_batch(graph)
    for name, tensor in model.input.items():
        if name not in arrays or arrays[name].shape[1:] != tensor.shape[1:]:
            raise ValueError(
                f"The model needs `{name}` with {tensor.shape[1]} columns, but {source} is {graph}."
            )
    return {name: arrays[name] for name in model.input}


def _stored_graph(file: Path) -> tf_spline.Graph:
    try:
        arrays = read_npz(file)
        return tf_spline.Graph(arrays["edges"], x=arrays.get("x"), positions=arrays.get("positions"))
    except (ValueError, KeyError) as error:
        raise ValueError(
            f"Cannot read {file} as a graph, an .npz file of `edges` and features: {error}"
        ) from None


def _readable(files: list[Path], suffixes: Sequence[str], source: Path) -> list[Path]:
    if found := one_per_pair([file for file in files if file.name.lower().endswith(tuple(suffixes))]):
        return found
    raise ValueError(f"{source} holds no file that this run reads: {', '.join(sorted(suffixes))}.")
