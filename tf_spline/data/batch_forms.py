"""Recognises and checks the forms of data that a `GraphModel` takes."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_spline.data.checks import check_rounding, node_ids
from tf_spline.data.graph import Graph
from tf_spline.data.input_order import is_graph_inputs, members
from tf_spline.data.items import as_example


def is_item_list(data: Any) -> bool:
    """Whether `data` lists graphs, or tuples that start with one."""
    if not isinstance(data, list | tuple) or not data:
        return False
    return all(isinstance(each[0] if isinstance(each, tuple) and each else each, Graph) for each in data)


def without_labels(item: Graph | tuple) -> tuple[Graph, ...]:
    graphs = as_example(item, "An item").graphs
    return tuple(graph.replace(label=None, node_labels=None, mask=None) for graph in graphs)


def as_batch_tuple(data: Any) -> tuple | None:
    """Returns one batch of graphs as `(inputs,)` or `(inputs, labels, ...)`, and None for other data."""

    def holds_graphs(inputs: Any) -> bool:
        return bool(members(inputs)) and all(map(is_graph_inputs, members(inputs)))

    if holds_graphs(data) and not (isinstance(data, tuple) and len(data) == 1):
        data = (data,)
    if not (isinstance(data, tuple) and data and holds_graphs(data[0])):
        return None
    return tuple(data[0]) if isinstance(data[0], list) else data[0], *data[1:]


def used_inputs(inputs: Any, expected: Any) -> Any:
    """Drops the keys that a model with the inputs `expected` does not have."""
    if isinstance(inputs, Mapping) and isinstance(expected, Mapping):
        return {name: value for name, value in inputs.items() if name in expected}
    are_sequences = isinstance(inputs, list | tuple) and isinstance(expected, list | tuple)
    if are_sequences and len(inputs) == len(expected):
        return tuple(map(used_inputs, inputs, expected))
    return inputs


def check_precision(inputs: Any, expected: Any) -> None:
    """Rejects positions that a model's cast to float32 would distort, as `Graph` does."""
    for given, wanted in zip(members(inputs), members(expected), strict=False):
        if not all(isinstance(each, Mapping) and "positions" in each for each in (given, wanted)):
            continue
        positions, edges = given["positions"], given.get("edges", np.zeros((0, 2), np.int32))
        if keras.backend.is_keras_tensor(positions) or wanted["positions"].dtype != "float32":
            continue
        if getattr(positions, "dtype", "float64") not in ("float64", "int64"):
            continue

        def check(positions: np.ndarray, edges: np.ndarray, has_pseudo: bool = "pseudo" in given) -> None:
            if positions.ndim == 2:
                check_rounding(positions, node_ids("edges", edges, 2, len(positions)), has_pseudo)

        if tf.is_symbolic_tensor(positions):
            tf.numpy_function(check, [positions, edges], [])
        else:
            check(np.asarray(positions), np.asarray(edges))
