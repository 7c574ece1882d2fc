"""Helpers of the references. A reference takes its op's arguments, and returns its outputs or raises Invalid.

An expected output is an array, or a function that checks the actual one, given a tolerance.
"""

import math

import numpy as np

MAX_VALUES = 2**48
MAX_COUNT = 2**31 - 2


class Invalid(Exception):
    """The op must reject this call."""


class TooLarge(Exception):
    """A valid call, but too much work for a test."""


def require(condition):
    if not np.all(condition):
        raise Invalid


def check_shape(array, *sizes):
    """Returns the array's shape, which must be these sizes. None matches any."""
    require(array.ndim == len(sizes))
    require([wanted in (None, size) for wanted, size in zip(sizes, array.shape, strict=True)])
    return array.shape


def check_size(shape):
    require(math.prod(max(size, 1) for size in shape) <= MAX_VALUES)


def zeros(shape, dtype=float):
    check_size(shape)
    if math.prod(shape) > 2**21:
        raise TooLarge
    return np.zeros(shape, dtype)


def count(scalar):
    check_shape(scalar)
    require(0 <= scalar <= MAX_COUNT)
    return int(scalar)


def check_ids(ids, limit):
    require((ids >= 0) & (ids < limit))


def with_signal_axis(features):
    """`[signals, rows, channels]`"""
    require(features.ndim in (2, 3))
    return features if features.ndim == 3 else features[None]


def needed_gradients(needed, gradients):
    require(len(needed) == len(gradients))
    return [each if wanted else np.zeros(0) for each, wanted in zip(gradients, needed, strict=True)]


def segment_max(values, groups, number):
    """Over axis 1 of `[signals, rows, channels]`: the maxima and the first row of each, or 0 and -1."""
    out = zeros((len(values), number, values.shape[2]))
    winners = np.full(out.shape, -1)
    for group in np.unique(groups) if out.size else ():
        rows = np.flatnonzero(groups == group)
        out[:, group], winners[:, group] = values[:, rows].max(1), rows[values[:, rows].argmax(1)]
    return out, winners


def segment_max_grad(out_grad, groups, winners):
    """The gradient of `segment_max`."""
    if out_grad.size == 0:
        return zeros((len(out_grad), len(groups), out_grad.shape[2]))
    return out_grad[:, groups] * (winners[:, groups] == np.arange(len(groups))[:, None])
