"""Run-time assertions on tensors, in stock ops.

A failed check raises an error. XLA and LiteRT drop assertions, so a graph that may run there also turns its
results into NaN.
"""

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import tensorflow as tf

from tf_spline.ops import mode
from tf_spline.ops.shapes import Size


class _Scope(NamedTuple):
    graph: tf.Graph
    conditions: list[tf.Tensor]


_scope: ContextVar[_Scope | None] = ContextVar("the checks under nan_if_invalid", default=None)


def require(
    condition: tf.Tensor, value: tf.Tensor, message: str, fields: Callable[[], dict[str, Size]]
) -> tf.Tensor:
    """Returns `value` after asserting `condition`, with `message` and its `{fields}` as the error.

    Ops that use the result wait for the check, which matters on a GPU: there, gathers and segment sums
    silently skip bad ids. `fields` returns the values in the message's order, and is called lazily.
    """

    def fail() -> tf.Tensor:
        values = fields()
        text = tf.strings.format(message.format_map(dict.fromkeys(values, "{}")), list(values.values()))
        with tf.control_dependencies([_assertion(condition, text)]):
            return tf.identity(condition)

    if scope := _current_scope():
        scope.conditions.append(condition)
    if mode.in_xla():
        return value
    if mode.is_portable() and not tf.executing_eagerly():
        # Once this graph is loaded, XLA would reject its string ops, and tf.vectorized_map its branches.
        labelled = (part for name, field in fields().items() for part in (f"{name} =", field))
        check = _assertion(condition, message, *labelled)
    else:
        check = tf.cond(condition, lambda: condition, fail)
    with tf.control_dependencies([check]):
        return tf.identity(value)


def require_each(is_good: tf.Tensor, name: str, values: tf.Tensor, rule: str, **fields: Size) -> tf.Tensor:
    """As `require`, with a condition per row or entry of `values`. The message quotes the first bad row."""

    def with_first_row() -> dict[str, Size]:
        # A sentinel row, which counts as bad, keeps the index valid when all rows are good.
        sentinel = [(0, 1), (0, 0)][: values.shape.rank]
        good_rows = tf.reduce_all(is_good, 1) if is_good.shape.rank == 2 else is_good
        row = tf.argmin(tf.pad(tf.cast(good_rows, tf.int32), [(0, 1)]))
        return fields | {"row": row, "value": tf.gather(tf.pad(values, sentinel), row)}

    message = f"{rule}. Received {name}[{{row}}] = {{value}}."
    return require(tf.reduce_all(is_good), values, message, with_first_row)


def require_ids(what: str, name: str, ids: tf.Tensor, count: Size | Sequence[Size]) -> tf.Tensor:
    """Returns `ids` as int32, having checked them against a count, or against one for each column."""
    count = tf.cast(count, ids.dtype)
    ids = require_each((ids >= 0) & (ids < count), name, ids, what + " must be in [0, {count})", count=count)
    return tf.cast(ids, tf.int32)


def require_shape(name: str, tensor: tf.Tensor, shape: Sequence[Size | None], meaning: str) -> tf.Tensor:
    """Returns `tensor`, having checked its shape as early as possible. None stands for any size."""
    known = tf.TensorShape([size if isinstance(size, int) else None for size in shape])
    if not known.is_compatible_with(tensor.shape):
        raise ValueError(f"{name} must have shape {known.as_list()} ({meaning}), got {tensor.shape}")
    if not tensor.shape.is_subtype_of(known):
        tensor = tf.ensure_shape(tensor, known)
    for axis, size in enumerate(shape):
        if tf.is_tensor(size):
            fields = {"size": size, "actual": tf.shape(tensor)[axis]}
            message = f"{name} must have {{size}} entries along axis {axis} ({meaning}), got {{actual}}"
            tensor = require(tf.equal(*fields.values()), tensor, message, fields.copy)
    return tensor


def nan_if_invalid(function: Callable[..., Any]) -> Callable[..., Any]:
    """In a portable graph, makes all results NaN, or -1 if they are integers, once a check inside fails.

    In nested calls, only the outermost does this. An earlier NaN could be lost, since LiteRT's ReLU and max
    do not propagate it.
    """

    @tf.autograph.experimental.do_not_convert
    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        if tf.executing_eagerly() or not mode.is_portable() or _current_scope():
            return function(*args, **kwargs)
        scope = _Scope(tf.compat.v1.get_default_graph(), [])
        token = _scope.set(scope)
        try:
            results = function(*args, **kwargs)
        finally:
            _scope.reset(token)
        if not scope.conditions:
            return results
        is_valid = functools.reduce(tf.logical_and, scope.conditions)
        return tf.nest.map_structure(lambda result: _nan_unless(is_valid, result), results)

    return guarded


def _assertion(condition: tf.Tensor, *printed: str | Size) -> tf.Operation:
    return tf.raw_ops.Assert(condition=condition, data=printed, summarize=8)


def _current_scope() -> _Scope | None:
    """The body of a loop or a branch is a graph of its own, whose conditions cannot be read outside it."""
    scope = _scope.get()
    return scope if scope and scope.graph is tf.compat.v1.get_default_graph() else None


def _nan_unless(is_valid: tf.Tensor, result: Any) -> Any:
    if not tf.is_tensor(result):
        return result
    if result.dtype.is_floating:  # Multiplying, unlike `tf.where`, makes the gradients NaN too.
        return result * tf.cast(tf.where(is_valid, 1.0, float("nan")), result.dtype)
    return tf.where(is_valid, result, tf.cast(-1, result.dtype)) if result.dtype.is_integer else result
