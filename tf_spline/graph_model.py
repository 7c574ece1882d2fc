"""The Keras model that knows about batches of graphs."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tf_spline.data import Graph, as_batch, graph_dataset
from tf_spline.data.labels import count_labels, has_mask, select_labelled, with_class_weights

_BATCH_SIZE = 32  # as in Keras


@keras.saving.register_keras_serializable(package="tf_spline")
class GraphModel(keras.Model):
    """A Functional `keras.Model` for batches of graphs.

    - Every loss and metric, and `class_weight`, covers only the nodes in a graph's `mask`.
    - The reported loss is the mean over all labels, in whatever order a batch lists its inputs.
    - `fit`, `evaluate` and `predict` also take a graph, a list of graphs or one batch. `predict` returns
      every node.
    - Inputs that the model does not use are ignored.

    Example:

    >>> graph = tf_spline.Graph([], x=[[0, 1], [1, 0], [1, 0]], node_labels=[1, 1, -1], mask=[1, 1, 0])
    >>> inputs = tf_spline.data.graph_inputs(graph)
    >>> model = tf_spline.GraphModel(inputs, keras.layers.Softmax()(inputs["x"]))
    >>> model.compile(loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    >>> model.evaluate(graph, verbose=0)[1], model.predict(graph).shape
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
        labels, outputs, weights = select_labelled(y, y_pred, sample_weight)
        if not has_mask(y):
            return super().compute_loss(x, labels, outputs, weights, training)
        if tf.executing_eagerly() and count_labels(y) == 0:  # Keras would return an empty vector.
            return sum(
                tf.cast(tf.reduce_sum(each), "float32") for each in (*tf.nest.flatten(outputs), *self.losses)
            )
        loss = super().compute_loss(x, labels, outputs, weights, training)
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
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        with tf.GradientTape() as tape:
            outputs = self(x, training=True)
            loss = self.optimizer.scale_loss(self._tracked_loss(x, y, outputs, weights, training=True))
        if variables := self.trainable_weights:
            self.optimizer.apply(tape.gradient(loss, variables), variables)
        return self.compute_metrics(x, y, outputs, weights)

    def test_step(self, data: Any) -> dict[str, Any]:
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        outputs = self(x, training=False)
        self._tracked_loss(x, y, outputs, weights, training=False)
        return self.compute_metrics(x, y, outputs, weights)

    def _tracked_loss(self, x: Any, y: Any, outputs: Any, weights: Any, training: bool) -> tf.Tensor:
        """Keras's own steps weigh a batch's loss by the length of its first input, and this by its labels."""
        loss = self.compute_loss(x, y, outputs, weights, training=training)
        self.metrics[0].update_state(loss, count_labels(outputs if y is None else y))
        return loss

    def fit(
        self, x: Any = None, y: Any = None, batch_size: int | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        """As `keras.Model.fit`. Both `x` and `validation_data` may also be graphs or one batch."""
        validation_size = kwargs.get("validation_batch_size") or batch_size
        if (validation := _as_dataset(kwargs.get("validation_data"), validation_size)) is not None:
            kwargs["validation_data"] = validation
        data = _as_dataset(
            _packed(x, y, kwargs.get("sample_weight")), batch_size, kwargs.get("shuffle", True)
        )
        if data is not None:
            x, y, batch_size, kwargs = data, None, None, kwargs | {"sample_weight": None, "shuffle": False}
        if kwargs.get("class_weight") and isinstance(x, tf.data.Dataset):
            x = x.map(partial(with_class_weights, kwargs.pop("class_weight")))
        return super().fit(x, y, batch_size, *args, **kwargs)

    def evaluate(
        self, x: Any = None, y: Any = None, batch_size: int | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        """As `keras.Model.evaluate`, where `x` may also be graphs or one batch."""
        if (data := _as_dataset(_packed(x, y, kwargs.get("sample_weight")), batch_size)) is not None:
            x, y, batch_size, kwargs = data, None, None, kwargs | {"sample_weight": None}
        return super().evaluate(x, y, batch_size, *args, **kwargs)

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
        if isinstance(x, Graph):
            x = as_batch(x)
        elif _is_graph_list(x):
            x = [graph.replace(label=None, node_labels=None, mask=None) for graph in x]
        if _is_batch(x) and not callbacks:  # A data set takes far longer to set up than a batch to run.
            return self.predict_on_batch(x[0] if isinstance(x, tuple) else x)
        if (data := _as_dataset(x, batch_size)) is not None:
            x, batch_size = data, None
        return super().predict(x, batch_size, verbose, steps, callbacks)


def _as_dataset(data: Any, batch_size: int | None, shuffle: bool = False) -> tf.data.Dataset | None:
    """A data set for graphs, or for one batch, which Keras would cut into rows. For all else, `None`."""
    if isinstance(data, Graph) or _is_graph_list(data):
        return graph_dataset(data, batch_size or _BATCH_SIZE, shuffle)
    return tf.data.Dataset.from_tensors(data) if _is_batch(data) else None


def _packed(x: Any, y: Any, weights: Any) -> Any:
    return x if y is None and weights is None else keras.utils.pack_x_y_sample_weight(x, y, weights)


def _is_graph_list(data: Any) -> bool:
    return isinstance(data, list | tuple) and bool(data) and all(isinstance(each, Graph) for each in data)


def _is_batch(data: Any) -> bool:
    inputs = data[0] if isinstance(data, tuple) and data else data
    return isinstance(inputs, Mapping) and "edges" in inputs
