"""How a structured layer's trainable logits stand for its scales.

A scale is a sigmoid between the ends of a range that does not depend on the voxel size, so weights mean the
same in a layer of another `spacing`. Where the basis allows only part of that range, a constraint keeps the
logit there.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_spline.ops import guards
from tf_spline.ops.gaussian_bank import Bank

_MARGIN = 1e-3  # How far inside its bounds a scale starts and is held, as a share of them.
_TOLERANCE = (
    0.01  # How far, relatively, an optimizer that knows no constraints may take a scale outside them.
)


class LearnedScales:
    """The scales of `bank`, as trained within `sigma_range`.

    Attributes:
        range: `[scales, 2]`, the ends of the sigmoid.
        bounds: `[scales, 2]`, the part of `range` that the basis allows.
    """

    def __init__(self, bank: Bank, sigma_range: Any) -> None:
        self._bank, self._is_default = bank, sigma_range is None
        if self._is_default:
            self.range = np.outer(bank.sigma, (0.5, 2))
            self.bounds = np.clip(self.range, bank.least_sigma, bank.largest_sigma)
        else:
            self.range = self.bounds = bank.sigma_ranges(sigma_range)
        self._is_clipped = not np.array_equal(self.range, self.bounds)

    def config(self) -> list | None:
        return None if self._is_default else self.range.tolist()

    def add_logits(self, layer: keras.Layer) -> keras.Variable:
        low, high = self.bounds.T
        inner = low + _MARGIN * (high - low), high - _MARGIN * (high - low)
        least, largest = map(self._logits, inner)
        return layer.add_weight(
            low.shape,
            keras.initializers.Constant(self._logits(np.clip(self._bank.sigma, *inner))),
            constraint=_Between(least, largest) if self._is_clipped else None,
            name="sigma_logit",
            autocast=False,
        )

    def sigma(self, logits: Any) -> tf.Tensor:
        """The scales in float64. It is an error if logits from another layer put one outside the bounds."""
        sigma = _between(logits, self.range)
        if not self._is_clipped:
            return sigma
        allowed = tf.clip_by_value(sigma, *self.bounds.T)
        is_outside = tf.reduce_any(tf.abs(sigma - allowed) > _TOLERANCE * allowed)
        return guards.require(~is_outside, allowed, self._refusal(), lambda: {"sigma": sigma})

    def converted(self, logits: np.ndarray, other_range: np.ndarray) -> np.ndarray:
        """Returns the logits of the scales that `logits` stand for within `other_range`."""
        sigma = _between(logits, other_range).numpy()
        if not np.allclose(sigma, np.clip(sigma, *self.bounds.T), rtol=_TOLERANCE, atol=0):
            raise ValueError(self._refusal().format(sigma=sigma.tolist()))
        return logits if np.array_equal(other_range, self.range) else self._logits(sigma)

    def _logits(self, sigma: np.ndarray) -> np.ndarray:
        low, high = self.range.T
        place = np.clip((sigma - low) / (high - low), 1e-9, 1 - 1e-9)
        return np.log(place / (1 - place))

    def _refusal(self) -> str:
        return (
            f"The weights hold sigma={{sigma}}, but with spacing={self._bank.spacing} this layer's scales "
            f'must be within {self.bounds.tolist()}. Widen `sigma_range`, or use discretization="discrete" '
            "for small scales."
        )


class _Between(keras.constraints.Constraint):
    def __init__(self, low: np.ndarray, high: np.ndarray) -> None:
        self._ends = low, high

    def __call__(self, weight: keras.Variable) -> tf.Tensor:
        return tf.clip_by_value(weight, *(end.astype(weight.dtype) for end in self._ends))


def _between(logits: Any, ends: np.ndarray) -> tf.Tensor:
    low, high = ends.T
    return tf.sigmoid(tf.cast(logits, tf.float64)) * (high - low) + low
