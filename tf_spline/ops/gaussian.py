"""Structured receptive fields (Jacobsen, van Gemert, Lou and Smeulders, CVPR 2016)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_spline.ops import arguments, mode
from tf_spline.ops.gaussian_bank import Bank
from tf_spline.ops.library import native
from tf_spline.ops.portable import gaussian as portable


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
    """`gaussian_basis` followed by a 1x1 convolution, without materialising all the responses.

    >>> structured_conv(tf.ones((1, 20, 20, 3)), tf.ones((6, 3, 8)), sigma=1.5, order=2, strides=2).shape
    TensorShape([1, 10, 10, 8])

    Args:
        x, sigma, order, **options: As for `gaussian_basis`.
        kernel: `[M, C, Cout]`, with a matrix per term. It is cast to float32, or to float64 if `x` is.

    Returns:
        `[B, *new_sizes, Cout]`.
    """
    x = arguments.as_features(x)
    return apply_bank(Bank.of(_spatial_rank(x), sigma, order, **options), x, kernel)


def apply_bank(
    bank: Bank, x: tf.Tensor, kernel: tf.Tensor | None = None, sigma: tf.Tensor | None = None
) -> tf.Tensor:
    """The responses, mixed by `kernel` if given. A tensor `sigma` overrides the scales, but not the radii."""
    if sigma is None:
        voxels = np.divide.outer(bank.sigma, bank.spacing)
    else:
        voxels = tf.cast(sigma, tf.float64)[:, None] / np.array(bank.spacing)
    kernels = [] if kernel is None else [arguments.as_floats(kernel, x)]
    if mode.is_portable():
        bound = max(bank.sigma) / min(bank.spacing)
        return portable.apply_bank(
            x, tf.convert_to_tensor(voxels), *kernels, **bank.attributes(), sigma_bound=bound
        )
    if sigma is None:
        with tf.device("/CPU:0"):  # The ops read it on the host, and would wait for a copy from a GPU.
            voxels = tf.constant(voxels)
    apply = native.tf_spline_structured_conv if kernels else native.tf_spline_gaussian_basis
    return apply(x, voxels, *kernels, **bank.attributes())


def _spatial_rank(x: tf.Tensor) -> int:
    if x.shape.rank not in (3, 4, 5):
        raise ValueError(f"x must have rank 3, 4 or 5 (batch, spatial axes, channels), got shape {x.shape}")
    return x.shape.rank - 2
