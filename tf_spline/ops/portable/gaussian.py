"""Gaussian-derivative filtering, one axis at a time, with the partial results shared between terms.

A line filter is a product with a band matrix, which is fast in every runtime; XLA's depthwise convolution is
far slower on a CPU. A long axis is cut into overlapping windows, so that the cost stays linear in its length.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_spline.ops import arguments, dense, guards
from tf_spline.ops.derivatives import tangent_of
from tf_spline.ops.gaussian_bank import MAX_RADIUS, derivative_orders
from tf_spline.ops.portable.gaussian_taps import discrete_taps, sampled_taps
from tf_spline.ops.shapes import Size, sizes

_MAX_UNTILED_LENGTH = 128  # voxels
_MIN_TILE = 16  # voxels


class _Axis(NamedTuple):
    """The filter for coarse position `o` is centred on fine position `o * stride + offset`."""

    fine: Size
    coarse: Size
    stride: int
    offset: Size

    @staticmethod
    def of(size: Size, stride: int, radius: int, padding: str) -> "_Axis":
        growth = {"same": 0, "valid": -2 * radius, "full": 2 * radius}[padding]
        coarse = (size + growth - 1) // stride + 1
        if padding != "same":
            return _Axis(size, coarse, stride, -growth // 2)
        padded = tf.maximum((coarse - 1) * stride + 2 * radius + 1 - size, 0)
        return _Axis(size, coarse, stride, radius - padded // 2)


@guards.nan_if_invalid
def apply_bank(
    x: tf.Tensor,
    sigma: tf.Tensor,
    kernel: tf.Tensor | None = None,
    *,
    order: int,
    radius: Sequence[int],
    strides: Sequence[int],
    padding: str,
    discretization: str,
    smooth_every_scale: bool,
    slope_axis: int = -1,
    sigma_bound: float = MAX_RADIUS,
) -> tf.Tensor:
    """The inputs and attributes are those of the native ops, and a bound on `sigma`, in voxels."""
    rank = len(strides)
    radii = np.reshape(radius, (-1, rank))
    terms = derivative_orders(rank, order, len(radii), smooth_every_scale)
    dtype, x = x.dtype, arguments.as_floats(x, like=x)
    x = guards.require_shape("x", x, [None] * (rank + 2), "batch, spatial axes, channels")
    if padding == "valid":
        x = _require_support(x, (2 * radii.max(0) + 1).tolist())
    images, *lengths, channels = sizes(x)
    axes = [_Axis.of(*each, padding) for each in zip(lengths, strides, radii.max(0).tolist(), strict=True)]
    pixels = [images, *(axis.coarse for axis in axes)]

    def taps(scale: int, axis: int) -> tf.Tensor:
        def at(value: tf.Tensor) -> tf.Tensor:
            if discretization == "discrete":
                return discrete_taps(value, int(radii[scale, axis]), order, sigma_bound)
            return sampled_taps(value, int(radii[scale, axis]), order)

        value = sigma[scale, axis]
        return tangent_of(at, value, tf.ones_like(value)) if axis == slope_axis else at(value)

    is_learned = tf.executing_eagerly() or tf.get_static_value(sigma) is None
    by_scale = []
    for scale, scale_terms in itertools.groupby(terms, key=lambda term: term[0]):
        responses = _responses(x, [taps(scale, axis) for axis in range(rank)], axes, order, is_learned)
        by_scale.append([tf.reshape(responses[n], (math.prod(pixels), channels)) for _, n in scale_terms])
    if kernel is None:
        out = tf.reshape(tf.concat(tf.nest.flatten(by_scale), 1), (*pixels, len(terms) * channels))
        return tf.cast(out, dtype)
    meaning = "terms, channels of x, output channels"
    kernel = guards.require_shape("kernel", kernel, [len(terms), channels, None], meaning)
    filters = sizes(kernel)[2]
    products = [
        dense.matmul(tf.concat(group, 1), tf.reshape(part, (len(group) * channels, filters)))
        for group, part in zip(by_scale, tf.split(kernel, list(map(len, by_scale))), strict=True)
    ]
    return tf.cast(tf.reshape(tf.add_n(products), (*pixels, filters)), dtype)


def _require_support(x: tf.Tensor, support: list[int]) -> tf.Tensor:
    message = f'padding "valid" leaves an empty output: the support is {support}, but x has sizes {{sizes}}'
    if any(size is not None and size < width for size, width in zip(x.shape[1:-1], support, strict=True)):
        raise ValueError(message.format(sizes=x.shape[1:-1]))
    lengths = tf.shape(x)[1:-1]
    return guards.require(tf.reduce_all(lengths >= support), x, message, lambda: {"sizes": lengths})


def _responses(
    x: tf.Tensor, taps: Sequence[tf.Tensor], axes: Sequence[_Axis], order: int, is_learned: bool
) -> dict[tuple[int, ...], tf.Tensor]:
    """One scale's responses, by their orders. Each still needs reshaping to the output's sizes."""
    images, *_, channels = sizes(x)
    partial: dict[tuple[int, ...], tf.Tensor] = {(): x}  # by the orders along the axes done so far
    for a in reversed(range(len(axes))):  # The last axis has the slowest products, so it gets the fewest.
        apply = _line_filters(tf.cast(taps[a], x.dtype), axes[a], is_learned)
        before = math.prod([images, *(axis.fine for axis in axes[:a])])
        shape = before, axes[a].fine, math.prod([*(axis.coarse for axis in axes[a + 1 :]), channels])
        partial = {
            (n, *done): filtered
            for done, image in partial.items()
            for n, filtered in enumerate(apply(tf.reshape(image, shape), order + 1 - sum(done)))
        }
    return partial


def _line_filters(
    taps: tf.Tensor, axis: _Axis, is_learned: bool
) -> Callable[[tf.Tensor, int], list[tf.Tensor]]:
    """Returns a function that filters the middle axis of `[before, fine, after]` with the lowest orders."""
    radius = taps.shape[1] // 2
    multiply = dense.left_matmul if is_learned else tf.matmul  # A custom gradient slows every export.
    if isinstance(axis.fine, int) and axis.fine <= _MAX_UNTILED_LENGTH:
        whole = _bands(taps, tf.range(axis.coarse) * axis.stride + axis.offset, axis.fine)
        return lambda x, orders: [multiply(band, x) for band in whole[:orders]]

    tile = math.ceil(max(_MIN_TILE, 2 * radius) / axis.stride)
    tiles, width = (axis.coarse + tile - 1) // tile, (tile - 1) * axis.stride + 2 * radius + 1
    bands = _bands(taps, tf.range(tile) * axis.stride + radius, width)
    indices = tf.expand_dims(tf.range(tiles) * tile * axis.stride + axis.offset - radius, 1) + tf.range(width)
    indices = tf.where((indices >= 0) & (indices < axis.fine), indices, axis.fine)  # the zero padding

    def apply(x: tf.Tensor, orders: int) -> list[tf.Tensor]:
        before, _, after = sizes(x)
        windows = tf.gather(tf.pad(x, [(0, 0), (0, 1), (0, 0)]), indices, axis=1)
        shape = (before, tiles * tile, after)
        return [tf.reshape(multiply(band, windows), shape)[:, : axis.coarse] for band in bands[:orders]]

    return apply


def _bands(taps: tf.Tensor, centres: tf.Tensor, width: int) -> list[tf.Tensor]:
    """For each order, the matrix `[centres, width]` whose rows hold its taps around those centres."""
    reach = taps.shape[1] // 2 + 1
    distances = tf.clip_by_value(tf.range(width) - tf.expand_dims(centres, 1), -reach, reach)
    return tf.unstack(tf.gather(tf.pad(taps, [(0, 0), (1, 1)]), distances + reach, axis=1))
