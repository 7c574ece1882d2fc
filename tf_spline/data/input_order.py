"""Keeps the input that has a row per label first in a batch, also after `Dataset.map`.

A plain `keras.Model` weighs each batch's loss by the length of its first input. It sorts the keys of a dict,
which puts `edges` first, but not those of an `OrderedDict`.
"""

import functools
from collections import OrderedDict
from collections.abc import Callable, Mapping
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


def ordered(inputs: Mapping[str, Any], leading: tuple[str, ...]) -> OrderedDict:
    """`inputs`, starting with those of the `leading` names that it has."""
    return OrderedDict((name, inputs[name]) for name in (*leading, *inputs) if name in inputs)


class OrderedBatches(tf.data.Dataset):
    """The batches of `dataset`, whose inputs start with `leading`, as do those of its transformations."""

    def __init__(self, dataset: tf.data.Dataset, leading: tuple[str, ...]) -> None:
        spec = dataset.element_spec
        inputs = spec[0] if type(spec) is tuple and len(spec) > 1 else None  # A named tuple is no batch.
        if isinstance(inputs, Mapping) and "edges" in inputs:
            in_order = isinstance(inputs, OrderedDict) and inputs == ordered(inputs, leading)
            if not in_order:
                dataset = dataset.map(lambda inputs, *labels: (ordered(inputs, leading), *labels))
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
