"""Checks of tensors in stock ops.

A failed check raises an error. XLA and LiteRT drop assertions, so a graph that may run there also turns its
results into NaN.
"""

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from tf_spline.ops import mode

Size: TypeAlias = int | tf.Tensor
Message: TypeAlias = Sequence[str | Size]


class _Scope(NamedTuple):
    graph: tf.Graph
    conditions: list[tf.Tensor]


_scope: ContextVar[_Scope | None] = ContextVar("the checks under nan_if_invalid", default=None)


def sizes(tensor: tf.Tensor) -> list[Size]:
    """A tensor's shape: plain numbers where they are known, and otherwise int32 scalars."""
    return [tf.shape(tensor)[axis] if size is None else size for axis, size in enumerate(tensor.shape)]


def columns(matrix: tf.Tensor) -> list[tf.Tensor]:
    """As `tf.unstack`, which in LiteRT refuses a matrix without rows."""
    return [matrix[:, column] for column in range(matrix.shape[1])]


def require(condition: tf.Tensor, describe: Callable[[], Message], value: tf.Tensor) -> tf.Tensor:
    """Returns `value` once `condition` is seen to hold, else fails with the message that `describe` makes.

    Ops that use the result wait for the check, which matters on a GPU: there, gathers and segment sums
    skip bad ids in silence. The message is only computed on failure.
    """
    if scope := _current_scope():
        scope.conditions.append(condition)
    if mode.in_xla():
        return value

    def fail() -> tf.Tensor:
        parts = [part if isinstance(part, str) else tf.strings.format("{}", [part]) for part in describe()]
        with tf.control_dependencies([tf.debugging.Assert(condition, [tf.strings.join(parts)])]):
            return tf.identity(condition)

    def check() -> tf.Tensor:
        return tf.cond(condition, lambda: condition, fail)

    if mode.is_portable() and not tf.executing_eagerly():
        # XLA, which has no string ops, may yet be given the exported graph. It counts as neither device.
        checked = tf.__internal__.execute_fn_for_device({"CPU": check, "GPU": check}, lambda: condition)
    else:
        checked = check()
    with tf.control_dependencies([checked]):
        return tf.identity(value)


def require_each(is_good: tf.Tensor, rule: Message, name: str, values: tf.Tensor) -> tf.Tensor:
    """As `require`, with a condition per row or entry of `values`. The message quotes the first bad row."""

    def describe() -> Message:
        row = tf.where(~is_good)[0, 0]
        return [*rule, f". Received {name}[", row, "] = ", tf.gather(values, row), "."]

    return require(tf.reduce_all(is_good), describe, values)


def require_ids(what: str, name: str, ids: tf.Tensor, limits: Size | Sequence[Size]) -> tf.Tensor:
    """Returns `ids` as int32, having checked them against a limit, or against one for each column."""
    limits = tf.cast(limits, ids.dtype)
    rule = [f"{what} must be in [0, ", limits, ")"]
    return tf.cast(require_each((ids >= 0) & (ids < limits), rule, name, ids), tf.int32)


def require_shape(name: str, tensor: tf.Tensor, shape: Sequence[Size | None], meaning: str) -> tf.Tensor:
    """Returns `tensor`, having checked its shape, in which None stands for any size."""
    known = tf.TensorShape([size if isinstance(size, int) else None for size in shape])
    if not known.is_compatible_with(tensor.shape):
        raise ValueError(f"{name} must have shape {known.as_list()} ({meaning}), got {tensor.shape}")
    if not tensor.shape.is_subtype_of(known):
        tensor = tf.ensure_shape(tensor, known)
    for axis, size in enumerate(shape):
        if tf.is_tensor(size):
            actual = tf.shape(tensor)[axis]
            message = [f"{name} must have ", size, f" entries along axis {axis} ({meaning}), got ", actual]
            tensor = require(tf.equal(actual, size), message.copy, tensor)
    return tensor


def nan_if_invalid(function: Callable[..., Any]) -> Callable[..., Any]:
    """In a portable graph, makes all results NaN, or -1 if they are integers, once a check inside fails.

    Where such functions call each other, the outermost does this for all. A NaN made any earlier could be
    lost on the way, as it is in LiteRT's rectifiers and maxima.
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
        return tf.nest.map_structure(lambda result: _spoil_unless(is_valid, result), results)

    return guarded


def _current_scope() -> _Scope | None:
    """The body of a loop or a branch is a graph of its own, whose conditions cannot be read outside it."""
    scope = _scope.get()
    return scope if scope and scope.graph is tf.compat.v1.get_default_graph() else None


def _spoil_unless(is_valid: tf.Tensor, result: Any) -> Any:
    if not tf.is_tensor(result):
        return result
    if result.dtype.is_floating:  # A product, unlike a choice, spoils the gradients too.
        return result * tf.cast(tf.where(is_valid, 1.0, float("nan")), result.dtype)
    return tf.where(is_valid, result, tf.cast(-1, result.dtype)) if result.dtype.is_integer else result
