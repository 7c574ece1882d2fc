"""What the references share. Each takes an op's own arguments, and returns its outputs or raises Invalid.

An expected output is an array, or a function that checks the actual one, given a tolerance.
"""

import math

import numpy as np

MOST_VALUES = 2**48
MOST_IDS = 2**31 - 2


class Invalid(Exception):
    """The op must refuse this call."""


class TooLarge(Exception):
    """A valid call, but too much work for a test."""


def need(condition):
    if not np.all(condition):
        raise Invalid


def shaped(array, *sizes):
    """Returns the array's shape, which must be these sizes. None stands for any."""
    need(array.ndim == len(sizes))
    need([wanted in (None, size) for wanted, size in zip(sizes, array.shape, strict=True)])
    return array.shape


def bounded(shape):
    need(math.prod(max(size, 1) for size in shape) <= MOST_VALUES)


def zeros(shape, dtype=float):
    bounded(shape)
    if math.prod(shape) > 2**21:
        raise TooLarge
    return np.zeros(shape, dtype)


def count(scalar):
    shaped(scalar)
    need(0 <= scalar <= MOST_IDS)
    return int(scalar)


def ids_below(ids, limit):
    need((ids >= 0) & (ids < limit))


def signals_of(features):
    """`[signals, rows, channels]`"""
    need(features.ndim in (2, 3))
    return features if features.ndim == 3 else features[None]


def only(needed, gradients):
    need(len(needed) == len(gradients))
    return [each if wanted else np.zeros(0) for each, wanted in zip(gradients, needed, strict=True)]


def group_maxima(values, groups, number):
    """Over axis 1 of `[signals, rows, channels]`: the maxima and the first row of each, or 0 and -1."""
    out = zeros((len(values), number, values.shape[2]))
    winners = np.full(out.shape, -1)
    for group in np.unique(groups) if out.size else ():
        rows = np.flatnonzero(groups == group)
        out[:, group], winners[:, group] = values[:, rows].max(1), rows[values[:, rows].argmax(1)]
    return out, winners


def where_won(out_grad, groups, winners):
    """The gradient of `group_maxima`."""
    if out_grad.size == 0:
        return zeros((len(out_grad), len(groups), out_grad.shape[2]))
    return out_grad[:, groups] * (winners[:, groups] == np.arange(len(groups))[:, None])
