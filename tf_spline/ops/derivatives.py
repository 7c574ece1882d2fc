"""Helpers for the gradient functions.

A gradient op computes `J^T out_grad`, with `J` the Jacobian of its forward op. Given the gradients `v` of its
results, its own gradient is that of `<out_grad, J v>`, which needs only the Jacobian-vector product (JVP), or
*tangent*, `J v`. Where the forward op is linear in an input, the tangent is that op with `v` as the input.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

Gradients: TypeAlias = list[tf.Tensor | None]


def attributes(op: tf.Operation, *names: str) -> dict[str, Any]:
    values = {name: op.get_attr(name) for name in names}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def needed_gradients(op: tf.Operation, *inputs: int) -> list[bool]:
    """Whether each of these inputs' gradients is needed. Only a tape reports unneeded ones."""
    skipped = getattr(op, "skip_input_indices", None) or ()
    return [index not in skipped for index in inputs]


def only_needed(gradients: Sequence[tf.Tensor], needed: Sequence[bool]) -> Gradients:
    return [gradient if wanted else None for gradient, wanted in zip(gradients, needed, strict=True)]


def second_order(op: tf.Operation, tangent: Callable[..., tf.Tensor], *inputs: int) -> Gradients:
    """The gradients of a gradient op, whose last input is `out_grad`. `tangent` takes the listed inputs."""
    # Copies keep the gradients apart if one tensor is passed as two inputs.
    values = {index: tf.identity(op.inputs[index]) for index in inputs}
    watched = {index: value for index, value in values.items() if needed_gradients(op, index)[0]}
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(watched)
        jvp = tangent(*values.values())
    gradients = tape.gradient(jvp, watched, op.inputs[-1]) if watched else {}
    return [*map(gradients.get, range(len(op.inputs) - 1)), jvp]


def multilinear_tangent(
    op: tf.Operation,
    function: Callable[..., tf.Tensor],
    values: Sequence[tf.Tensor],
    directions: Sequence[tf.Tensor],
) -> tf.Tensor:
    """The JVP of a function that is linear in each argument, along the gradients that `op` computed."""
    computed = [i for i, needed in enumerate(op.get_attr("needed")) if needed]
    return tf.add_n([function(*values[:i], directions[i], *values[i + 1 :]) for i in computed])


def tangent_of(
    function: Callable[[tf.Tensor], tf.Tensor], value: tf.Tensor, direction: tf.Tensor
) -> tf.Tensor:
    """The JVP of any function of stock ops, by differentiating its gradient `J^T probe` in `probe`."""
    with tf.GradientTape(watch_accessed_variables=False) as outer:
        with tf.GradientTape(watch_accessed_variables=False) as inner:
            inner.watch(value)
            result = function(value)
        probe = tf.zeros_like(result)
        outer.watch(probe)
        gradient = inner.gradient(result, value, probe)
    return outer.gradient(gradient, probe, tf.convert_to_tensor(direction))
