"""Registers the Gaussian ops' gradients, of first and second order.

With a `slope_axis`, an op filters along that axis with the taps' derivatives with respect to sigma. That
gives the first derivative in sigma; the portable form gives the higher ones.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_spline.ops import arguments, derivatives
from tf_spline.ops.derivatives import Gradients
from tf_spline.ops.gaussian_bank import derivative_orders
from tf_spline.ops.library import native
from tf_spline.ops.portable import gaussian as portable

_X, _SIGMA, _KERNEL = range(3)
_BLOCK_ROWS = 128


@tf.RegisterGradient("TfSplineGaussianBasis")
def _basis_gradient(op: tf.Operation, out_grad: tf.Tensor) -> Gradients:
    def term_grads(axis: int, terms: int) -> tf.Tensor:
        x = arguments.as_floats(op.inputs[_X], out_grad)
        d_sigma = native.tf_spline_gaussian_basis(x, op.inputs[_SIGMA], **_bank(op, slope_axis=axis))
        products = tf.reshape(d_sigma * tf.cast(out_grad, x.dtype), (-1, terms, tf.shape(x)[-1]))
        return tf.reduce_sum(_sum_rows(products), 1)

    x_grad = native.tf_spline_gaussian_basis_grad(*op.inputs, out_grad, **_bank(op))
    return [x_grad, _sigma_gradient(op, out_grad, term_grads)]


@tf.RegisterGradient("TfSplineGaussianBasisGrad")
def _basis_second_order(op: tf.Operation, direction: tf.Tensor) -> Gradients:
    return derivatives.second_order(
        op, lambda sigma: native.tf_spline_gaussian_basis(direction, sigma, **_bank(op)), _SIGMA
    )


@tf.RegisterGradient("TfSplineStructuredConv")
def _conv_gradient(op: tf.Operation, out_grad: tf.Tensor) -> Gradients:
    def gradients(needed: list[bool], **changes: int) -> Sequence[tf.Tensor]:
        return native.tf_spline_structured_conv_grad(
            *op.inputs, out_grad, needed=needed, **_bank(op, **changes)
        )

    # The output is linear in the kernel, so dloss/dsigma = <kernel, d(kernel gradient)/dsigma>.
    def term_grads(axis: int, _: int) -> tf.Tensor:
        products = op.inputs[_KERNEL] * gradients([False, True], slope_axis=axis)[1]
        return tf.reduce_sum(tf.cast(products, tf.float64), (1, 2))

    needed = derivatives.needed_gradients(op, _X, _KERNEL)
    x_grad, kernel_grad = derivatives.only_needed(gradients(needed), needed)
    return [x_grad, _sigma_gradient(op, out_grad, term_grads), kernel_grad]


@tf.RegisterGradient("TfSplineStructuredConvGrad")
def _conv_second_order(op: tf.Operation, *directions: tf.Tensor) -> Gradients:
    def tangent(x: tf.Tensor, sigma: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        def conv(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
            return native.tf_spline_structured_conv(x, sigma, kernel, **_bank(op))

        return derivatives.multilinear_tangent(op, conv, (x, kernel), directions)

    return derivatives.second_order(op, tangent, _X, _SIGMA, _KERNEL)


def _bank(op: tf.Operation, **changes: int) -> dict[str, Any]:
    names = "order", "radius", "strides", "padding", "discretization", "smooth_every_scale", "slope_axis"
    return derivatives.attributes(op, *names) | changes


def _sigma_gradient(
    op: tf.Operation, out_grad: tf.Tensor, term_grads: Callable[[int, int], tf.Tensor]
) -> tf.Tensor | None:
    """`term_grads(axis, terms)` is the gradient of each term's sigma along that axis, in float64."""
    if not derivatives.needed_gradients(op, _SIGMA)[0]:
        return None
    if op.get_attr("slope_axis") != -1:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(op.inputs[_SIGMA])
            out = portable.apply_bank(*op.inputs, **_bank(op))
        return tape.gradient(out, op.inputs[_SIGMA], out_grad)
    rank = len(op.get_attr("strides"))
    scales = len(op.get_attr("radius")) // rank
    terms = derivative_orders(rank, op.get_attr("order"), scales, op.get_attr("smooth_every_scale"))
    in_scale = np.eye(scales)[:, [scale for scale, _ in terms]]
    by_axis = [term_grads(axis, len(terms)) for axis in range(rank)]
    return tf.matmul(in_scale, tf.stack(by_axis, 1))


def _sum_rows(values: tf.Tensor) -> tf.Tensor:
    """Sums `[rows, terms, channels]` over its rows into float64, without a float64 copy of it.

    TensorFlow adds rows sequentially, which loses several percent over millions of float32 values.
    """
    rows, terms, channels = tf.unstack(tf.shape(values))
    blocks, leftover = rows // _BLOCK_ROWS, rows % _BLOCK_ROWS
    whole, rest = tf.split(values, [rows - leftover, leftover])
    of_blocks = tf.reduce_sum(tf.reshape(whole, (blocks, _BLOCK_ROWS, terms, channels)), 1)
    return tf.reduce_sum(tf.cast(tf.concat([of_blocks, rest], 0), tf.float64), 0)
