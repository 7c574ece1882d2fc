"""The labels of a batch: their masks, their number and their class weights."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NoReturn

import keras
import tensorflow as tf

from tf_spline.ops import guards
from tf_spline.ops.shapes import sizes


class MaskedLabels(tf.experimental.ExtensionType):
    """What `graph_dataset` yields as the labels of a task that has a `mask` or missing labels.

    `tf_spline.GraphModel` applies the mask. Keras alone would score the other rows too, so this type cannot
    be converted to a tensor. In a custom training loop, `select` from both labels and outputs.

    Example:

    >>> graph = tf_spline.Graph([], x=np.ones((3, 1)), node_labels=[7, -1, 9], mask=[1, 0, 1])
    >>> inputs, labels = next(iter(tf_spline.data.graph_dataset(graph)))
    >>> labels.select(labels.values).numpy().tolist()
    [7, 9]

    Args:
        values: `[N, ...]`, a label for each node or graph. Those outside the mask may be anything.
        mask: `[N]` booleans.
    """

    __name__ = "tf_spline.MaskedLabels"  # TensorFlow serialises the type under this name.

    values: tf.Tensor
    mask: tf.Tensor

    @property
    def shape(self) -> tf.TensorShape:
        return self.values.shape

    @property
    def dtype(self) -> tf.DType:
        return self.values.dtype

    def select(self, per_node: tf.Tensor) -> tf.Tensor:
        """Returns the rows of `per_node`, `[N, ...]`, that the mask selects."""
        per_node = tf.convert_to_tensor(per_node)
        shape = [*sizes(self.mask), *per_node.shape[1:]]
        meaning = "a row for each node, or for each graph if the labels are per graph"
        rows = guards.require_shape("an output or sample weight", per_node, shape, meaning)
        # Unlike that of `tf.boolean_mask`, this op's gradient is dense.
        return tf.dynamic_partition(rows, tf.cast(self.mask, tf.int32), 2)[1]


def select_labelled(labels: Any, outputs: Any, weights: Any) -> tuple[Any, Any, Any]:
    """Returns a batch's labels, outputs and sample weights without the rows that a mask leaves out."""
    if not has_mask(labels):
        return labels, outputs, weights

    def select(own_labels: Any, values: Any) -> Any:
        if values is None or not isinstance(own_labels, MaskedLabels):
            return values
        return own_labels.select(values.values if values is own_labels else values)

    if not keras.tree.is_nested(labels):
        return keras.tree.map_structure(partial(select, labels), (labels, outputs, weights))
    if not keras.tree.is_nested(weights):
        weights = keras.tree.map_structure(lambda _: weights, labels)
    labels, outputs, weights = keras.tree.lists_to_tuples((labels, outputs, weights))
    return keras.tree.map_structure(select, (labels,) * 3, (labels, outputs, weights))


def count_labels(labels: Any) -> tf.Tensor:
    """The number of rows that have a label. Of several outputs, it is the largest such number."""
    counts = [
        tf.math.count_nonzero(each.mask, dtype=tf.int32)
        if isinstance(each, MaskedLabels)
        else tf.shape(each)[0]
        for each in keras.tree.flatten(labels)
        if each is not None
    ]
    return tf.reduce_max(counts)


def has_mask(labels: Any) -> bool:
    return any(isinstance(each, MaskedLabels) for each in keras.tree.flatten(labels))


def with_class_weights(class_weight: Mapping, inputs: Any, labels: Any, weights: Any = None) -> tuple:
    """Adds sample weights by class, which Keras cannot do for masked labels. Unlisted classes weigh 1."""
    if keras.tree.is_nested(labels) or weights is not None:
        raise ValueError("`class_weight` needs a single output, and no sample weights.")
    values = labels.values if isinstance(labels, MaskedLabels) else tf.convert_to_tensor(labels)
    if values.shape.rank > 1:
        values = tf.argmax(values, -1) if values.shape[-1] > 1 else values[..., 0]
    matches = tf.round(tf.cast(values, tf.float32))[..., None] == [float(each) for each in class_weight]
    factors = tf.constant([float(each) for each in class_weight.values()], keras.config.floatx())
    return inputs, labels, tf.reduce_prod(tf.where(matches, factors, 1), -1)


def _reject_conversion(*_: Any, **__: Any) -> NoReturn:
    raise ValueError(
        "These labels are masked, which Keras's losses and metrics would not apply. Build the model with "
        "`tf_spline.GraphModel(inputs, outputs)` in place of `keras.Model`, or convert it with "
        "`tf_spline.GraphModel(model.input, model.output)`. In a custom loop, pass "
        "`labels.select(labels.values)` and `labels.select(outputs)` to the loss. To change the "
        "labels in `Dataset.map`, return `tf_spline.data.MaskedLabels(new_values, labels.mask)`."
    )


tf.register_tensor_conversion_function(MaskedLabels, _reject_conversion)
