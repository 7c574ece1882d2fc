"""Structured receptive fields (Jacobsen, van Gemert, Lou and Smeulders, CVPR 2016), and their gradients."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_spline.ops import arguments
from tf_spline.ops.gaussian_bank import Bank, derivative_orders
from tf_spline.ops.library import native

_ATTRIBUTES = ("order", "radius", "strides", "padding", "discretization", "smooth_every_scale")


def gaussian_basis(x: tf.Tensor, sigma: float | Sequence[float], order: int, **options: Any) -> tf.Tensor:
    """Each channel's Gaussian derivatives up to a total `order`, at each scale.

    >>> gaussian_basis(tf.ones((1, 20, 20, 3)), sigma=[1, 2], order=2).shape
    TensorShape([1, 20, 20, 36])

    Args:
        x: `[B, *sizes, C]` with 1 to 3 spatial axes, of any float type, which the result shares.
        sigma, order, **options: As for `tf_spline.layers.GaussianBasis2D`.

    Returns:
        `[B, *new_sizes, M * C]`. Channel `m * C + c` is term `m` of input channel `c`.
    """
    x = arguments.as_features(x)
    return apply_bank(Bank.of(_spatial_rank(x), sigma, order, **options), x)


def structured_conv(
    x: tf.Tensor, kernel: tf.Tensor, sigma: float | Sequence[float], order: int, **options: Any
) -> tf.Tensor:
    """`gaussian_basis` followed by a 1x1 convolution, without ever holding all the responses.

    >>> structured_conv(tf.ones((1, 20, 20, 3)), tf.ones((6, 3, 8)), sigma=1.5, order=2, strides=2).shape
    TensorShape([1, 10, 10, 8])

    Args:
        x, sigma, order, **options: As for `gaussian_basis`.
        kernel: `[M, C, Cout]`, with a matrix per term. It is taken in float32, or in float64 if `x` is.

    Returns:
        `[B, *new_sizes, Cout]`.
    """
    x = arguments.as_features(x)
    return apply_bank(Bank.of(_spatial_rank(x), sigma, order, **options), x, kernel)


def apply_bank(
    bank: Bank, x: tf.Tensor, kernel: tf.Tensor | None = None, sigma: tf.Tensor | None = None
) -> tf.Tensor:
    """The responses, recombined by `kernel` if given. A tensor `sigma` replaces the scales, not the radii."""
    if sigma is None:
        voxels = np.divide.outer(bank.sigma, bank.spacing)
    else:
        voxels = tf.cast(sigma, tf.float64)[:, None] / np.array(bank.spacing)
    if kernel is None:
        return native.tf_spline_gaussian_basis(x, voxels, **bank.attributes())
    return native.tf_spline_structured_conv(x, voxels, arguments.as_floats(kernel, x), **bank.attributes())


def _spatial_rank(x: tf.Tensor) -> int:
    if x.shape.rank not in (3, 4, 5):
        raise ValueError(f"x must have rank 3, 4 or 5 (batch, spatial axes, channels), got shape {x.shape}")
    return x.shape.rank - 2


def _sigma_gradient(op: tf.Operation, products: Callable[[int, int], tf.Tensor]) -> tf.Tensor | None:
    """`products(axis, terms)` is `[?, terms, ?]`, and sums to the loss's slope in the sigmas of that axis."""
    if op.get_attr("slope_axis") != -1:
        raise NotImplementedError("the slope in sigma has no gradient of its own")
    if not arguments.needed_gradients(op, 1)[0]:
        return None
    rank = len(op.get_attr("strides"))
    scales = len(op.get_attr("radius")) // rank
    terms = derivative_orders(rank, op.get_attr("order"), scales, op.get_attr("smooth_every_scale"))
    in_scale = np.eye(scales)[:, [scale for scale, _ in terms]]
    slopes = [tf.reduce_sum(products(axis, len(terms)), (0, 2)) for axis in range(rank)]
    return tf.matmul(in_scale, tf.cast(tf.stack(slopes, 1), tf.float64))


@tf.RegisterGradient("TfSplineGaussianBasis")
def _basis_gradient(op: tf.Operation, out_grad: tf.Tensor) -> list[tf.Tensor | None]:
    attributes = arguments.attributes(op, *_ATTRIBUTES)

    def products(axis: int, terms: int) -> tf.Tensor:
        x, sigma = arguments.as_floats(op.inputs[0], out_grad), op.inputs[1]
        slopes = native.tf_spline_gaussian_basis(x, sigma, slope_axis=axis, **attributes)
        return tf.reshape(slopes * tf.cast(out_grad, x.dtype), (-1, terms, tf.shape(x)[-1]))

    return [
        native.tf_spline_gaussian_basis_grad(*op.inputs, out_grad, **attributes),
        _sigma_gradient(op, products),
    ]


@tf.RegisterGradient("TfSplineStructuredConv")
def _conv_gradient(op: tf.Operation, out_grad: tf.Tensor) -> list[tf.Tensor | None]:
    def gradients(needed: list[bool], axis: int = -1) -> Sequence[tf.Tensor]:
        attributes = arguments.attributes(op, *_ATTRIBUTES)
        return native.tf_spline_structured_conv_grad(
            *op.inputs, out_grad, needed=needed, slope_axis=axis, **attributes
        )

    # The output is linear in the kernel, so the loss's slope is the kernel times the slope of its gradient.
    def products(axis: int, _: int) -> tf.Tensor:
        return tf.transpose(op.inputs[2] * gradients([False, True], axis)[1], (1, 0, 2))

    needed = arguments.needed_gradients(op, 0, 2)
    x_grad, kernel_grad = arguments.only_needed(gradients(needed), needed)
    return [x_grad, _sigma_gradient(op, products), kernel_grad]
