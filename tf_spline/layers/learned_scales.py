"""The parametrisation of a structured layer's learned scales by logits.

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

_MARGIN = 1e-3  # A scale starts and stays this fraction of its interval inside the bounds.
_TOLERANCE = 0.01  # The relative overshoot allowed to optimizers that ignore constraints.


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
            self.bounds = np.clip(self.range, bank.min_sigma, bank.max_sigma)
        else:
            self.range = self.bounds = bank.sigma_ranges(sigma_range)
        self._is_clipped = not np.array_equal(self.range, self.bounds)

    def config(self) -> list | None:
        return None if self._is_default else self.range.tolist()

    def add_logits(self, layer: keras.Layer) -> keras.Variable:
        low, high = self.bounds.T
        inner = low + _MARGIN * (high - low), high - _MARGIN * (high - low)
        return layer.add_weight(
            low.shape,
            keras.initializers.Constant(self._logits(np.clip(self._bank.sigma, *inner))),
            constraint=_Clip(*map(self._logits, inner)) if self._is_clipped else None,
            name="sigma_logit",
            autocast=False,
        )

    def sigma(self, logits: Any) -> tf.Tensor:
        """The scales in float64. It is an error if logits from another layer put one outside the bounds."""
        sigma = _scaled_sigmoid(logits, self.range)
        if not self._is_clipped:
            return sigma
        allowed = tf.clip_by_value(sigma, *self.bounds.T)
        is_outside = tf.reduce_any(tf.abs(sigma - allowed) > _TOLERANCE * allowed)
        return guards.require(~is_outside, allowed, self._out_of_bounds_message(), lambda: {"sigma": sigma})

    def converted(self, logits: np.ndarray, other_range: np.ndarray) -> np.ndarray:
        """Converts logits for `other_range` into logits of the same scales for this range."""
        sigma = _scaled_sigmoid(logits, other_range).numpy()
        if not np.allclose(sigma, np.clip(sigma, *self.bounds.T), rtol=_TOLERANCE, atol=0):
            raise ValueError(self._out_of_bounds_message().format(sigma=sigma.tolist()))
        return logits if np.array_equal(other_range, self.range) else self._logits(sigma)

    def _logits(self, sigma: np.ndarray) -> np.ndarray:
        low, high = self.range.T
        fraction = np.clip((sigma - low) / (high - low), 1e-9, 1 - 1e-9)
        return np.log(fraction / (1 - fraction))

    def _out_of_bounds_message(self) -> str:
        return (
            f"The weights hold sigma={{sigma}}, but with spacing={self._bank.spacing} this layer's scales "
            f'must be within {self.bounds.tolist()}. Widen `sigma_range`, or use discretization="discrete" '
            "for small scales."
        )


class _Clip(keras.constraints.Constraint):
    def __init__(self, low: np.ndarray, high: np.ndarray) -> None:
        self._ends = low, high

    def __call__(self, weight: keras.Variable) -> tf.Tensor:
        return tf.clip_by_value(weight, *(end.astype(weight.dtype) for end in self._ends))


def _scaled_sigmoid(logits: Any, ends: np.ndarray) -> tf.Tensor:
    low, high = ends.T
    return tf.sigmoid(tf.cast(logits, tf.float64)) * (high - low) + low
