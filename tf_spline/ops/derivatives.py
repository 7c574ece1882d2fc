"""What the gradient functions share.

A gradient op computes `J^T out_grad`, with `J` the Jacobian of its forward op. Given the gradients `v` of its
results, the loss changes as `<out_grad, J v>` does. So the op's own gradient needs only the *tangent* `J v`:
the forward op's slope along `v`. Where an op is linear in an input, that is the op again, with `v` as input.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

Gradients: TypeAlias = list[tf.Tensor | None]


def attributes(op: tf.Operation, *names: str) -> dict[str, Any]:
    values = {name: op.get_attr(name) for name in names}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def needed_gradients(op: tf.Operation, *inputs: int) -> list[bool]:
    """Whether each of these inputs' gradients is wanted. Only a tape says which it can do without."""
    skipped = getattr(op, "skip_input_indices", None) or ()
    return [index not in skipped for index in inputs]


def only_needed(gradients: Sequence[tf.Tensor], needed: Sequence[bool]) -> Gradients:
    return [gradient if wanted else None for gradient, wanted in zip(gradients, needed, strict=True)]


def second_order(op: tf.Operation, tangent: Callable[..., tf.Tensor], *inputs: int) -> Gradients:
    """The gradients of a gradient op, whose last input is `out_grad`. `tangent` takes the listed inputs."""
    # A tensor that is passed twice must get each of its gradients once.
    values = {index: tf.identity(op.inputs[index]) for index in inputs}
    watched = {index: value for index, value in values.items() if needed_gradients(op, index)[0]}
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(watched)
        slope = tangent(*values.values())
    gradients = tape.gradient(slope, watched, op.inputs[-1]) if watched else {}
    return [*map(gradients.get, range(len(op.inputs) - 1)), slope]


def multilinear_tangent(
    op: tf.Operation,
    function: Callable[..., tf.Tensor],
    values: Sequence[tf.Tensor],
    directions: Sequence[tf.Tensor],
) -> tf.Tensor:
    """The slope of a function that is linear in each argument, along the gradients that `op` computed."""
    computed = [i for i, needed in enumerate(op.get_attr("needed")) if needed]
    return tf.add_n([function(*values[:i], directions[i], *values[i + 1 :]) for i in computed])


def tangent_of(
    function: Callable[[tf.Tensor], tf.Tensor], value: tf.Tensor, direction: tf.Tensor
) -> tf.Tensor:
    """The slope of any function of stock ops: its gradient `J^T probe` has the slope `J` in `probe`."""
    with tf.GradientTape(watch_accessed_variables=False) as outer:
        with tf.GradientTape(watch_accessed_variables=False) as inner:
            inner.watch(value)
            result = function(value)
        probe = tf.zeros_like(result)
        outer.watch(probe)
        gradient = inner.gradient(result, value, probe)
    return outer.gradient(gradient, probe, tf.convert_to_tensor(direction))
