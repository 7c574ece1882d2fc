"""Orders a batch's inputs so that one with a row per label comes first, also after `Dataset.map`.

A plain `keras.Model` weights each batch's loss by the length of its first input. It sorts the keys of a dict,
which puts `edges` first, but not those of an `OrderedDict`.
"""

import functools
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

# After these, a data set still holds batches, and may be mapped.
_TRANSFORMATIONS = [
    "apply",
    "cache",
    "concatenate",
    "filter",
    "map",
    "prefetch",
    "repeat",
    "shard",
    "shuffle",
    "skip",
    "take",
    "with_options",
]


def is_graph_inputs(inputs: Any) -> bool:
    """Whether `inputs` are those of a batch of graphs, whose rows cannot be sliced independently."""
    return isinstance(inputs, Mapping) and ("edges" in inputs or "node_counts" in inputs)


def members(inputs: Any) -> tuple:
    """The inputs for each graph of a pair or a longer tuple, or else `inputs` alone."""
    return tuple(inputs) if isinstance(inputs, list | tuple) else (inputs,)


def ordered(inputs: Mapping[str, Any], leading: tuple[str, ...]) -> OrderedDict:
    """`inputs`, starting with those of the `leading` names that it has."""
    return OrderedDict((name, inputs[name]) for name in (*leading, *inputs) if name in inputs)


class OrderedBatches(tf.data.Dataset):
    """The batches of `dataset` and of its transformations, with each graph's `leading` inputs first."""

    def __init__(self, dataset: tf.data.Dataset, leading: Sequence[tuple[str, ...]]) -> None:
        spec = dataset.element_spec
        inputs = spec[0] if type(spec) is tuple and len(spec) > 1 else None  # A named tuple is no batch.

        def reordered(inputs: Any, *labels: Any) -> tuple:
            each = tuple(map(ordered, members(inputs), leading))
            return each if isinstance(inputs, tuple) else each[0], *labels

        graphs = members(inputs)
        if len(graphs) == len(leading) and all(map(is_graph_inputs, graphs)):
            are_ordered = all(isinstance(each, OrderedDict) for each in graphs)
            if not are_ordered or reordered(inputs) != (inputs,):
                dataset = dataset.map(reordered)
        self._dataset, self._leading = dataset, leading
        super().__init__(tf.data.experimental.to_variant(dataset))

    @property
    def element_spec(self) -> Any:
        return self._dataset.element_spec

    def _inputs(self) -> list[tf.data.Dataset]:
        return [self._dataset]


def _keeping_order(method: Callable) -> Callable:
    @functools.wraps(method)
    def transformed(self: OrderedBatches, *args: Any, **kwargs: Any) -> OrderedBatches:
        return OrderedBatches(method(self._dataset, *args, **kwargs), self._leading)

    return transformed


for _name in _TRANSFORMATIONS:
    setattr(OrderedBatches, _name, _keeping_order(getattr(tf.data.Dataset, _name)))
