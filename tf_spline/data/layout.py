"""The fields that all items of a data set share, and the joining of items into a batch.

Each field of an item is serialised as a string of bytes, since TensorFlow concatenates strings far faster
than it gathers rows. Joining uses only TensorFlow ops, so graphs in memory need no Python during training.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_spline.data.graph import ID_INPUTS, Graph
from tf_spline.data.input_order import ordered
from tf_spline.data.label_layout import Format, LabelLayout, Mismatch

DIFFERENT_INPUTS = "All graphs need the same fields, of the same widths."


class Example(NamedTuple):
    """An item of a data set: one graph or several, such as a pair."""

    graphs: tuple[Graph, ...]
    label: Graph | None  # Holds only the label that a tuple ends with, which replaces those of the graphs.

    def __repr__(self) -> str:
        parts = [*map(repr, self.graphs), *([] if self.label is None else ["a label"])]
        return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"


def row_shapes(inputs: dict[str, np.ndarray]) -> dict[str, tuple[int, ...]]:
    """The part of each input's shape that does not depend on the graph's size."""
    return {name: array.shape[1:] for name, array in inputs.items()}


class Layout:
    """The fields of a data set, in a fixed order: each graph's inputs, and then all labels and masks.

    Args:
        examples: all items, or a sample of them.
        is_sample: whether there are further items, in which named tasks may be missing.
    """

    def __init__(self, examples: Sequence[Example], is_sample: bool = False) -> None:
        first = examples[0]
        inputs = [graph.inputs() for graph in first.graphs]
        self._inputs = list(map(row_shapes, inputs))
        self._has_own_label = first.label is not None
        alike = [_label_holders(each) for each in examples if self._has_same_parts(each)]
        self.labels = [LabelLayout(graphs, is_sample) for graphs in zip(*alike, strict=True)]
        self.formats = [Format(array.dtype, array.shape[1:]) for each in inputs for array in each.values()]
        self.formats += [each for labels in self.labels for each in labels.formats()]

        # For each graph, the inputs that have a row per label.
        self.leading: list[tuple[str, ...]] = [("node_counts",)] * len(first.graphs)
        for number, labels in enumerate(self.labels):
            if any(task.per_node for task in labels.tasks.values()):
                self.leading[number] = ("x", "positions", "events")
                if not self._inputs[number].keys() & set(self.leading[number]):
                    raise ValueError(
                        "Graphs with `node_labels` need `x` or `positions`, by which Keras counts their "
                        f"nodes. Pass x=np.ones((num_nodes, 1)) if there are no features. Received: {first}"
                    )

    def encode(self, example: Example) -> tuple[list[bytes], list[int]]:
        """Returns the bytes and the number of rows of each field."""
        inputs = [graph.inputs() for graph in example.graphs]
        if not self._has_same_parts(example) or list(map(row_shapes, inputs)) != self._inputs:
            raise Mismatch(DIFFERENT_INPUTS)
        formats = iter(self.formats)
        arrays = [array.astype(next(formats).dtype, copy=False) for each in inputs for array in each.values()]
        for labels, graph in zip(self.labels, _label_holders(example), strict=True):
            arrays += labels.arrays(graph)
        return [array.tobytes() for array in arrays], [len(array) for array in arrays]

    @tf.autograph.experimental.do_not_convert
    def join(self, pieces: Sequence[tf.Tensor], rows: tf.Tensor) -> Any:
        """Returns a batch, given each field's `[B]` strings and the `[B, fields]` numbers of rows."""
        row_counts = tf.unstack(rows, len(self.formats), axis=1)
        fields = zip(map(_decode, pieces, row_counts, self.formats), row_counts, strict=True)
        members = tuple(
            ordered(_shift_ids({name: next(fields) for name in names}), leading)
            for names, leading in zip(self._inputs, self.leading, strict=True)
        )
        labels = tuple(each.pack(values for values, _ in fields) for each in self.labels if each.tasks)
        inputs = members[0] if len(members) == 1 else members
        if not labels:
            return inputs if len(members) == 1 else (inputs,)  # Keras would read a pair as inputs and labels.
        return inputs, labels[0] if len(labels) == 1 else labels

    def _has_same_parts(self, example: Example) -> bool:
        return len(example.graphs) == len(self._inputs) and (example.label is not None) == self._has_own_label


def _label_holders(example: Example) -> tuple[Graph, ...]:
    return example.graphs if example.label is None else (example.label,)


def _decode(pieces: tf.Tensor, row_counts: tf.Tensor, field: Format) -> tf.Tensor:
    values = tf.io.decode_raw(tf.strings.reduce_join(pieces), field.dtype)
    return tf.reshape(values, (tf.cast(tf.reduce_sum(row_counts), tf.int32), *field.row_shape))


def _shift_ids(fields: dict[str, tuple[tf.Tensor, tf.Tensor]]) -> dict[str, tf.Tensor]:
    """Returns the inputs, with the number of its graph's first node added to each node id."""
    inputs = {name: values for name, (values, _) in fields.items()}
    firsts = tf.cumsum(inputs["node_counts"], exclusive=True)
    for name in ID_INPUTS:
        if name in fields:
            ids, row_counts = fields[name]
            inputs[name] = ids + _repeat_rows(firsts, row_counts, ids.shape[1])
    return inputs


def _repeat_rows(values: tf.Tensor, counts: tf.Tensor, width: int) -> tf.Tensor:
    """Rows of `width` copies of an int32 value, `counts` of them for each. `tf.repeat` is far slower."""
    if width == 2:  # A row is then one int64, which avoids a broadcast.
        values = tf.bitcast(tf.stack([values, values], axis=1), tf.int64)
    values = tf.cast(values, tf.int64)
    repeated = tf.ragged.range(values, values + counts).values - tf.ragged.range(counts).values
    return tf.bitcast(repeated, tf.int32) if width == 2 else tf.cast(repeated, tf.int32)[:, None]
