"""The Keras model that knows about batches of graphs."""

from collections import OrderedDict
from collections.abc import Mapping
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tf_spline.data import Graph, as_batch, graph_dataset
from tf_spline.data.labels import count_labels, has_mask, select_labelled, with_class_weights

_PREDICT_BATCH_SIZE = 32  # as in Keras


@keras.saving.register_keras_serializable(package="tf_spline")
class GraphModel(keras.Model):
    """A Functional `keras.Model` for batches of graphs.

    - Every loss and metric, and `class_weight`, covers only the nodes in a graph's `mask`.
    - The reported loss is the mean over all labels, in whatever order a batch lists its inputs.
    - `predict` also takes a graph, a list of graphs or one batch, and returns every node.
    - Inputs that the model does not use are ignored.

    Example:

    >>> graph = tf_spline.Graph([], x=[[0, 1], [1, 0], [1, 0]], node_labels=[1, 1, -1], mask=[1, 1, 0])
    >>> inputs = tf_spline.data.graph_inputs(graph)
    >>> model = tf_spline.GraphModel(inputs, keras.layers.Softmax()(inputs["x"]))
    >>> model.compile(loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    >>> model.evaluate(tf_spline.data.graph_dataset(graph), verbose=0)[1], model.predict(graph).shape
    (0.5, (3, 2))

    Args:
        inputs: what `graph_inputs` returns, or the part of it that the model uses.
        outputs: computed from `inputs`, by layers or by another model, such as a subclassed one.
        name: the model's name.
    """

    def __init__(self, inputs: Any, outputs: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(inputs=inputs, outputs=outputs, name=name, **kwargs)
        self.supports_jit = False  # XLA would compile again for each size of batch and mask.

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if isinstance(inputs, Mapping) and isinstance(self.input, Mapping):
            inputs = {name: value for name, value in inputs.items() if name in self.input}
            mask = mask and {name: mask[name] for name in inputs}
        return super().call(inputs, training, mask)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> tf.Tensor:
        loss = super().compute_loss(x, *select_labelled(y, y_pred, sample_weight), training=training)
        if not has_mask(y):
            return loss
        # A loss that takes its own mean is NaN on a batch without labels.
        return tf.where((count_labels(y) > 0) | tf.math.is_finite(loss), loss, tf.zeros_like(loss))

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> dict[str, Any]:
        update = partial(super().compute_metrics, x, *select_labelled(y, y_pred, sample_weight))
        if not has_mask(y):
            return update()
        # Likewise for a metric. Eagerly, the compiled ones have no result before their first update.
        is_built = not tf.executing_eagerly() or all(getattr(each, "built", True) for each in self.metrics)
        return tf.cond(count_labels(y) > 0, update, self.get_metrics_result if is_built else dict)

    def train_step(self, data: Any) -> dict[str, Any]:
        return super().train_step(_with_label_count(data))

    def test_step(self, data: Any) -> dict[str, Any]:
        return super().test_step(_with_label_count(data))

    def fit(self, x: Any = None, *args: Any, class_weight: Mapping | None = None, **kwargs: Any) -> Any:
        """As `keras.Model.fit`."""
        if class_weight and isinstance(x, tf.data.Dataset):
            x, class_weight = x.map(partial(with_class_weights, class_weight)), None
        return super().fit(x, *args, class_weight=class_weight, **kwargs)

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        """As `keras.Model.train_on_batch`."""
        if class_weight:
            x, y, sample_weight = with_class_weights(class_weight, x, y, sample_weight)
        return super().train_on_batch(x, y, sample_weight, return_dict=return_dict)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        """As `keras.Model.predict`, where `x` may also be a graph, a list of graphs or one batch."""
        if isinstance(x, list | tuple) and x and isinstance(x[0], Graph):
            unlabelled = [graph.replace(label=None, node_labels=None, mask=None) for graph in x]
            x, batch_size = graph_dataset(unlabelled, batch_size or _PREDICT_BATCH_SIZE), None
        elif (batch := _single_batch(x)) is not None:
            if not callbacks:
                return self.predict_on_batch(batch)
            x, batch_size = tf.data.Dataset.from_tensors(batch), None
        return super().predict(x, batch_size, verbose, steps, callbacks)


def _with_label_count(data: Any) -> Any:
    """Keras weighs a batch's loss by the length of its first input, so this puts one of that length first."""
    inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
    if labels is None or not isinstance(inputs, Mapping):
        return data
    return OrderedDict(label_count=tf.zeros((count_labels(labels), 0)), **inputs), labels, weights


def _single_batch(x: Any) -> Any:
    """The inputs of `x` if it is one graph or one batch, which Keras would cut into rows. Else `None`."""
    if isinstance(x, Graph):
        return as_batch(x)
    inputs = x[0] if isinstance(x, tuple) and x else x
    return inputs if isinstance(inputs, Mapping) and "edges" in inputs else None
