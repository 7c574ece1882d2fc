"""The items of a data set: graphs, tuples of graphs, or whatever a `load` function turns into those."""

import numbers
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tf_spline.data.graph import Graph
from tf_spline.data.label_layout import Mismatch
from tf_spline.data.layout import Example, Layout

_SAMPLED_ITEMS = 16  # How many items are loaded in advance, to find all named tasks.
_LABEL_TYPES = (bool | np.bool_, numbers.Number, np.ndarray | list, Mapping)

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 300  # Long enough for a path.


def as_example(item: Any, name: str) -> Example:
    """Reads a graph, or a tuple of graphs that may end with a label. `name` is for the error message."""
    graphs, label = _split_label(item) if isinstance(item, tuple) else ((item,), ())
    if not graphs or not all(isinstance(each, Graph) for each in graphs):
        raise TypeError(
            f"{name} must be a tf_spline.Graph, or a tuple of them. Received: {_short.repr(item)}"
        )
    return Example(graphs, Graph(label=label[0]) if label else None)


class Loader:
    """Loads and serialises items on demand. The first item sets the layout that all must have."""

    def __init__(self, items: list, load: Callable[[Any], Any]) -> None:
        self._items, self._load, self._loads_members = items, load, True
        first = self._load_first()
        self.layout = Layout([first], is_sample=True)
        if any(labels.is_named for labels in self.layout.labels):
            others = 1 + np.random.default_rng(0).permutation(len(items) - 1)[: _SAMPLED_ITEMS - 1]
            self.layout = Layout([first, *map(self._example, others)], is_sample=True)
        self._first = repr(first)

    @tf.autograph.experimental.do_not_convert
    def read(self, number: tf.Tensor) -> tuple[tuple[tf.Tensor, ...], tf.Tensor]:
        """`Layout.encode` of the item with this number, as tensors."""
        fields = len(self.layout.formats)
        *pieces, rows = tf.numpy_function(self._encode, [number], [tf.string] * fields + [tf.int64])
        return tuple(tf.ensure_shape(each, []) for each in pieces), tf.ensure_shape(rows, [fields])

    def _encode(self, number: int) -> list[np.ndarray]:
        example = self._example(number)
        try:
            pieces, rows = self.layout.encode(example)
        except Mismatch as error:
            name = self._name(number)
            raise ValueError(f"{error} Item 0 is {self._first}, but {name} is {example}.") from None
        # NumPy's own string type would strip trailing zero bytes.
        return [*(np.array(each, object) for each in pieces), np.array(rows, np.int64)]

    def _load_first(self) -> Example:
        """Also finds out whether `load` takes the members of a tuple, or only the whole tuple."""
        try:
            return self._example(0)
        except ValueError as error:
            if type(self._items[0]) is not tuple:
                raise
            self._loads_members = False
            try:
                return self._example(0)
            except ValueError as other:
                message = f"{error}\nGiven the whole tuple, `load` raised {other.__cause__!r}"
                raise ValueError(message) from error

    def _example(self, number: int) -> Example:
        item = self._items[number]
        try:
            if self._loads_members and type(item) is tuple:
                members, label = _split_label(item)
                return as_example((*map(self._load, members), *label), "The result")
            return as_example(self._load(item), "The result")
        # All types are wrapped, since tf.data would take StopIteration for the end of the epoch.
        except Exception as error:
            raise ValueError(f"Cannot load {self._name(number)}. {type(error).__name__}: {error}") from error

    def _name(self, number: int) -> str:
        return f"item {number} ({_short.repr(self._items[number])})"


def _split_label(item: tuple) -> tuple[tuple, tuple]:
    """The last member is a label if it is a number, array or dict, and the first is not of that kind too."""
    kinds = [next((kind for kind in _LABEL_TYPES if isinstance(each, kind)), None) for each in item]
    return (item[:-1], item[-1:]) if item and kinds[-1] not in (None, kinds[0]) else (item, ())
