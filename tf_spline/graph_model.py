"""A Keras model for batches of graphs."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tf_spline import keras_internals, task_scores
from tf_spline.data import Graph, as_batch, graph_dataset
from tf_spline.data.batch_forms import (
    as_batch_tuple,
    check_precision,
    is_item_list,
    used_inputs,
    without_labels,
)
from tf_spline.data.input_order import is_graph_inputs, members
from tf_spline.data.labels import count_labels, has_mask, select_labelled, with_class_weights

_BATCH_SIZE = 32  # as in Keras


@keras.saving.register_keras_serializable(package="tf_spline")
class GraphModel(keras.Model):
    """A Functional `keras.Model` for batches of graphs.

    - Every loss and metric, and `class_weight`, covers only the labels that are present and in the `mask`.
    - The reported loss is the mean over all labels, whatever the batch size. With several tasks, it is the
      sum of their means, times `loss_weights`.
    - A dict of labels is matched to a dict of outputs, or else to the names of the output layers.
    - `fit`, `evaluate` and `predict` also take a graph, a list of graphs or pairs, or one batch. `predict`
      returns every node.
    - Inputs and tasks that the model does not use are ignored.

    Example:

    >>> graph = tf_spline.Graph([], x=[[0, 1], [1, 0], [1, 0]], node_labels=[1, 1, -1], mask=[1, 1, 0])
    >>> inputs = tf_spline.data.graph_inputs(graph)
    >>> model = tf_spline.GraphModel(inputs, keras.layers.Softmax()(inputs["x"]))
    >>> model.compile(loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    >>> model.evaluate(graph, verbose=0)[1], model.predict(graph).shape
    (0.5, (3, 2))

    Args:
        inputs: what `graph_inputs` returns, or the part of it that the model uses. For pairs of graphs, a
            tuple of two such dicts.
        outputs: computed from `inputs`, by layers or by another model, such as a subclassed one.
        name: the model's name.
    """

    def __init__(self, inputs: Any, outputs: Any, name: str | None = None, **kwargs: Any) -> None:
        if isinstance(inputs, list) and len(inputs) > 1 and all(map(is_graph_inputs, inputs)):
            inputs = tuple(inputs)  # A pair is reloaded as a list, and an export would then reject a tuple.
        super().__init__(inputs=inputs, outputs=outputs, name=name, **kwargs)
        self.supports_jit = False  # XLA would recompile for each size of batch and mask.

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        inputs = used_inputs(inputs, self.input)
        if tf.executing_eagerly():
            check_precision(inputs, self.input)
        return super().__call__(inputs, *args, **kwargs)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> tf.Tensor:
        labels, outputs, weights = self._labelled(y, y_pred, sample_weight)
        compiled = keras_internals.loss_container(self)
        if compiled is None or labels is None or not task_scores.have_same_paths(labels, outputs):
            return super().compute_loss(x, labels, outputs, weights, training)
        return task_scores.task_loss(compiled, labels, outputs, weights) + self._penalty()

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> dict[str, Any]:
        return self._update_metrics(self._labelled(y, y_pred, sample_weight), has_mask(y))

    def get_metrics_result(self) -> dict[str, Any]:
        results = super().get_metrics_result()
        if self._sums_task_means:
            results["loss"] += task_scores.sum_of_task_means(keras_internals.loss_container(self))
        return results

    def train_step(self, data: Any) -> dict[str, Any]:
        with tf.GradientTape() as tape:
            loss, update_metrics = self._forward(data, training=True)
            loss = self.optimizer.scale_loss(loss)
        if variables := self.trainable_weights:
            self.optimizer.apply(tape.gradient(loss, variables), variables)
        return update_metrics()

    def test_step(self, data: Any) -> dict[str, Any]:
        _, update_metrics = self._forward(data, training=False)
        return update_metrics()

    def predict_step(self, data: Any) -> Any:
        check_precision(keras.utils.unpack_x_y_sample_weight(data)[0], self.input)
        return super().predict_step(data)

    def _forward(self, data: Any, training: bool) -> tuple[tf.Tensor, Callable[[], dict[str, Any]]]:
        """Returns a batch's loss, which it adds to the reported mean, and the update of the other metrics."""
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        check_precision(x, self.input)
        scored = y, self(x, training=training), weights
        if self._is_customized:  # Its methods get the whole batch.
            update_metrics = partial(self.compute_metrics, x, *scored)
        else:
            scored = self._labelled(*scored)
            update_metrics = partial(self._update_metrics, scored, has_mask(y))
        loss = self.compute_loss(x, *scored, training=training)
        # Keras would weight the batch by the length of its first input, not by its number of labels.
        count = count_labels(scored[1] if y is None else scored[0])
        self.metrics[0].update_state(self._penalty() if self._sums_task_means else loss, count)
        return loss, update_metrics

    def _update_metrics(self, labelled: tuple[Any, Any, Any], was_masked: bool) -> dict[str, Any]:
        if (compiled := keras_internals.metrics_container(self)) is not None:
            task_scores.update_metrics(compiled, *labelled, skip_empty=was_masked)
        return self.get_metrics_result()

    def _labelled(self, labels: Any, outputs: Any, weights: Any) -> tuple[Any, Any, Any]:
        """Matches tasks to outputs, and drops the rows without a label. A second call changes nothing."""
        match = partial(task_scores.match_outputs, outputs=outputs, output_names=self.output_names)
        return select_labelled(match(labels), outputs, match(weights))

    def _penalty(self) -> Any:
        """The losses of regularizers and of `add_loss`."""
        return sum((keras_internals.reduce_penalty(self, each) for each in self.losses), 0.0)

    @property
    def _is_customized(self) -> bool:
        methods = "train_step", "test_step", "compute_loss", "compute_metrics"
        return any(getattr(type(self), name) is not getattr(GraphModel, name) for name in methods)

    @property
    def _sums_task_means(self) -> bool:
        """Whether each task's loss has its own mean, so that the metric `loss` tracks only the penalty."""
        compiled = keras_internals.loss_container(self)
        return compiled is not None and bool(compiled.metrics) and not self._is_customized

    def fit(
        self, x: Any = None, y: Any = None, batch_size: int | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        """As `keras.Model.fit`. Both `x` and `validation_data` may also be graphs or one batch."""
        validation_size = kwargs.get("validation_batch_size") or batch_size
        if (validation := self._as_dataset(kwargs.get("validation_data"), validation_size)) is not None:
            kwargs["validation_data"] = validation
        packed = _packed(x, y, kwargs.get("sample_weight"))
        if (data := self._as_dataset(packed, batch_size, kwargs.get("shuffle", True))) is not None:
            x, y, batch_size, kwargs = data, None, None, kwargs | {"sample_weight": None, "shuffle": False}
        if kwargs.get("class_weight") and isinstance(x, tf.data.Dataset):
            x = x.map(partial(self._with_class_weights, kwargs.pop("class_weight")))
        return super().fit(x, y, batch_size, *args, **kwargs)

    def evaluate(
        self, x: Any = None, y: Any = None, batch_size: int | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        """As `keras.Model.evaluate`, where `x` may also be graphs or one batch."""
        if (data := self._as_dataset(_packed(x, y, kwargs.get("sample_weight")), batch_size)) is not None:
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
            x, y, sample_weight = self._with_class_weights(class_weight, x, y, sample_weight)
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
        if self._is_one_item(x):
            x = as_batch([x])
        elif is_item_list(x):
            x = list(map(without_labels, x))
        batch = as_batch_tuple(x)
        if batch and not callbacks:  # A data set takes far longer to set up than a batch to run.
            check_precision(batch[0], self.input)
            return self.predict_on_batch(batch[0])
        if (data := self._as_dataset(x, batch_size)) is not None:
            x, batch_size = data, None
        return super().predict(x, batch_size, verbose, steps, callbacks)

    def _with_class_weights(self, class_weight: Mapping, x: Any, y: Any, weights: Any = None) -> tuple:
        labels = task_scores.match_outputs(y, self.output, self.output_names)
        return with_class_weights(class_weight, x, labels, weights)

    def _is_one_item(self, data: Any) -> bool:
        """A tuple of graphs is one item for a model of pairs, and several for any other."""
        takes_pairs = sum(isinstance(each, Mapping) for each in members(self.input)) > 1
        is_tuple = isinstance(data, tuple) and bool(data) and isinstance(data[0], Graph)
        return isinstance(data, Graph) or (takes_pairs and is_tuple)

    def _as_dataset(self, data: Any, batch_size: int | None, shuffle: bool = False) -> tf.data.Dataset | None:
        """A data set for graphs, or for one batch, which Keras would slice into rows. Otherwise None."""
        if self._is_one_item(data):
            data = [data]
        if is_item_list(data):
            return graph_dataset(data, batch_size or _BATCH_SIZE, shuffle)
        if (batch := as_batch_tuple(data)) is None:
            return None
        check_precision(batch[0], self.input)
        return tf.data.Dataset.from_tensors(batch)


def _packed(x: Any, y: Any, weights: Any) -> Any:
    return x if y is None and weights is None else keras.utils.pack_x_y_sample_weight(x, y, weights)
