"""Applies a finished run to new files, which it prepares as that run's training data were.

Runs on brain scans are applied by `scan_prediction`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import tf_spline
from keras_models.datasets.digits import ink_graph
from keras_models.datasets.image_files import IMAGE_SUFFIXES
from keras_models.datasets.image_ranges import EIGHT_BIT
from keras_models.datasets.images import read_image
from keras_models.datasets.meshes import read_mesh_graph
from keras_models.recipes.image_graphs import grid_batch
from keras_models.recipes.wide_softmax import best_classes
from keras_models.runs import load_run
from tf_spline.storage import read_npz

Metrics = dict[str, Any]
_DIGIT_SIZE = 28


def _digit(file: Path) -> np.ndarray:
    return read_image(file, _DIGIT_SIZE, ranges=[EIGHT_BIT]).mean(axis=2)


def _image(file: Path, metrics: Metrics) -> np.ndarray:
    return read_image(file, metrics["image_size"], **metrics.get("preprocessing", {}))[None]


def _superpixels(file: Path, metrics: Metrics) -> tf_spline.Graph:
    return tf_spline.data.superpixel_graphs(_digit(file)[None], **metrics["graphs"], workers=1)[0]


def _grid(file: Path, metrics: Metrics) -> dict[str, tf.Tensor]:
    return grid_batch(
        tf_spline.data.grid_graph((_DIGIT_SIZE, _DIGIT_SIZE), **metrics["graphs"]), _digit(file)
    )


def _stored_graph(file: Path, _: Metrics) -> tf_spline.Graph:
    try:
        arrays = read_npz(file)
        features = {name: arrays[name] for name in ("x", "positions") if name in arrays}
        return tf_spline.Graph(arrays["edges"], **features)
    except (ValueError, KeyError) as error:
        raise ValueError(
            f"Cannot read {file} as a graph, an .npz file of `edges` and features: {error}"
        ) from None


# For each task, what makes a file into a graph or into the model's inputs.
_READERS: dict[str, Callable[[Path, Metrics], Any]] = {
    "cora": _stored_graph,
    "correspondence": lambda file, _: read_mesh_graph(file).graph,
    "digit_graphs": lambda file, _: ink_graph(_digit(file), label=0),
    "superpixels": _superpixels,
    "grid": _grid,
    "mnist": lambda file, _: _digit(file)[None, :, :, None],
    "images": _image,
}
_PER_NODE = ("cora", "correspondence")
_ON_GRAPHS = (*_PER_NODE, "digit_graphs", "superpixels")
_SUFFIXES = {"cora": (), "correspondence": tf_spline.io.MESH_SUFFIXES}  # The other tasks read images.


class Predictor:
    """The model of the run in `path`. If `per_node`, it classifies each node of a file, else the whole."""

    def __init__(self, path: Path) -> None:
        self.model, self.metrics = load_run(path, _READERS)
        self.task = self.metrics["task"]
        self.per_node = self.task in _PER_NODE
        self.suffixes = _SUFFIXES.get(self.task, IMAGE_SUFFIXES) + (".npz",) * (self.task in _ON_GRAPHS)

    def __call__(self, file: Path) -> tuple[list[int] | list[str], np.ndarray]:
        """Returns the most likely classes, by name if the run has names, and their probabilities."""
        is_graph = self.task in _ON_GRAPHS and file.suffix.lower() == ".npz"
        inputs = (_stored_graph if is_graph else _READERS[self.task])(file, self.metrics)
        if isinstance(inputs, tf_spline.Graph):
            inputs = self._batch_of(inputs, file)
        classes, probabilities = best_classes(self.model, inputs)
        if not np.isfinite(probabilities).all():
            raise ValueError(f"The model's output for {file} is not finite.")
        names = self.metrics.get("classes")
        return [names[number] for number in classes] if names else classes.tolist(), probabilities

    def _batch_of(self, graph: tf_spline.Graph, file: Path) -> dict[str, np.ndarray]:
        arrays = graph.arrays() | {"node_counts": np.array([graph.num_nodes], np.int32)}
        if graph.num_nodes == 0:
            raise ValueError(f"{file} gives a graph without nodes.")
        for name, tensor in self.model.input.items():
            if name not in arrays or arrays[name].shape[1:] != tensor.shape[1:]:
                raise ValueError(
                    f"The model needs `{name}` with {tensor.shape[1]} columns, but {file} is {graph}."
                )
        return {name: arrays[name] for name in self.model.input}
