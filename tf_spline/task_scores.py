"""A compiled model's losses and metrics, task by task, since each has its own number of labels in a batch.

Keras averages an output's loss over batches, not labels, and a loss or metric that takes its own mean is NaN
for a task without labels in the batch. So these functions run the loops of its `CompileLoss` and
`CompileMetrics` themselves.
"""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_spline import keras_internals


def match_outputs(by_task: Any, outputs: Any, output_names: Sequence[str]) -> Any:
    """Arranges a dict of labels or sample weights like `outputs`, by their keys or their layers' names.

    Tasks without an output are dropped, and an output without a task gets None.
    """
    if not isinstance(by_task, Mapping):
        return by_task
    names = list(outputs if isinstance(outputs, Mapping) else output_names)
    if len(by_task) == len(names) == 1:
        by_task = dict(zip(names, by_task.values(), strict=True))
    if not by_task.keys() & set(names):
        raise ValueError(
            f"None of the tasks {list(by_task)} has an output: those are {names}. Give the model a dict of "
            "outputs with the tasks' names, or name its last layers after them."
        )
    if isinstance(outputs, Mapping):
        return {name: by_task.get(name) for name in outputs}
    return keras.tree.pack_sequence_as(outputs, [by_task.get(name) for name in names])


def have_same_paths(labels: Any, outputs: Any) -> bool:
    first, second = ({path for path, _ in keras.tree.flatten_with_path(each)} for each in (labels, outputs))
    return first == second


def task_loss(compiled: Any, labels: Any, outputs: Any, weights: Any) -> tf.Tensor:
    """Returns the weighted sum of the tasks' losses. If there are several, it updates each one's mean."""
    if not compiled.built:
        compiled.build(labels, outputs)
    total = tf.zeros([], compiled.dtype)
    for number, (path, loss, factor, name) in enumerate(keras_internals.flat_losses(compiled)):
        own_labels, own_outputs, own_weights = (at(path, each) for each in (labels, outputs, weights))
        if own_labels is None:
            raise ValueError(f"The output {name} has a loss, but the batch has no labels for it.")
        value, count = tf.cast(loss(own_labels, own_outputs, own_weights), compiled.dtype), _rows(own_labels)
        if value.shape == (0,):  # Eagerly, Keras does not reduce an empty vector.
            value = tf.reduce_sum(value)
        value = tf.where(count > 0, value, tf.zeros_like(value))
        if compiled.metrics:
            compiled.metrics[number].update_state(value, count)
        total += value * (1 if factor is None else factor)
    return total


def sum_of_task_means(compiled: Any) -> tf.Tensor:
    """The weighted sum of each task's mean loss so far."""
    factors = (1 if each.weight is None else each.weight for each in keras_internals.flat_losses(compiled))
    return sum(mean.result() * factor for mean, factor in zip(compiled.metrics, factors, strict=True))


def update_metrics(compiled: Any, labels: Any, outputs: Any, weights: Any, skip_empty: bool) -> None:
    """Updates each task's metrics, with `skip_empty` only if the task has labels in this batch."""
    if not compiled.built:
        compiled.build(labels, outputs)
    labels, outputs, weights = (
        keras_internals.flatten_like_metrics(compiled, each) for each in (labels, outputs, weights)
    )
    if len(weights) < len(labels):
        weights = weights[:1] * len(labels)
    plain_metrics, weighted_metrics = keras_internals.flat_metrics(compiled)
    plain = zip(plain_metrics, labels, outputs, strict=False)
    weighted = zip(weighted_metrics, labels, outputs, weights, strict=False)
    for metrics, *arguments in (*plain, *weighted):
        if metrics and skip_empty:
            update = functools.partial(metrics.update_state, *arguments)
            tf.cond(_rows(arguments[0]) > 0, update, lambda: None)
        elif metrics:
            metrics.update_state(*arguments)


def at(path: tuple, structure: Any) -> Any:
    """One output's part of nested labels, outputs or sample weights. What is not nested serves all."""
    if not keras.tree.is_nested(structure):
        return structure
    return functools.reduce(operator.getitem, path, structure)


def _rows(labels: Any) -> tf.Tensor:
    return tf.shape(keras.tree.flatten(labels)[0])[0]
