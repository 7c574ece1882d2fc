"""Reading and checking the arguments of ops and layers."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf


def per_axis(name: str, value: Any, count: int) -> tuple[Any, ...]:
    """One value or one per axis, as a tuple of `count` plain Python values."""
    values = np.asarray(value)
    if values.shape not in ((), (count,)):
        raise ValueError(f"{name} must be one value or {count} values, got {value!r}")
    return tuple(np.broadcast_to(values, count).tolist())


def whole_number(name: str, value: Any, minimum: int, maximum: float = math.inf) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value!r}")
    if int(value) > maximum:
        raise ValueError(f"{name} may be at most {maximum}, got {value}")
    return int(value)


def positive_numbers(name: str, value: Any) -> tuple[float, ...]:
    values = np.atleast_1d(value)
    is_list = values.ndim == 1 and values.size > 0 and values.dtype.kind in "iuf"
    if not is_list or not np.all(np.isfinite(values) & (values > 0)):
        raise ValueError(f"{name} must be positive and finite, got {value!r}")
    return tuple(map(float, values))


def positive_number(name: str, value: Any) -> float:
    return positive_numbers(name, per_axis(name, value, 1)[0])[0]


def one_of(name: str, value: Any, choices: Sequence[Any]) -> Any:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def check_matrices(**tensors: tf.Tensor) -> None:
    """Raises a ValueError that names any tensor whose static rank is not 2."""
    for name, tensor in tensors.items():
        if tensor.shape.rank not in (None, 2):
            raise ValueError(f"{name} must have shape [edges, columns], got {tensor.shape}")


def as_features(value: Any) -> tf.Tensor:
    tensor = tf.convert_to_tensor(value)
    if tensor.dtype not in (tf.float16, tf.bfloat16, tf.float32, tf.float64):
        raise TypeError(f"x must be float16, bfloat16, float32 or float64, got {tensor.dtype.name}")
    return tensor


def as_floats(value: Any, like: tf.Tensor | None = None) -> tf.Tensor:
    """A float32 or float64 tensor. If features are given as `like`, it is float64 only if they are."""
    if like is not None:
        dtype = tf.float64 if like.dtype == tf.float64 else tf.float32
        return tf.cast(tf.convert_to_tensor(value, dtype_hint=dtype), dtype)
    tensor = tf.convert_to_tensor(value)
    if tensor.dtype not in (tf.float32, tf.float64):
        raise TypeError(f"expected float32 or float64 values, got {tensor.dtype.name}")
    return tensor


def as_indices(name: str, value: Any) -> tf.Tensor:
    tensor = tf.convert_to_tensor(value)
    if tensor.dtype not in (tf.int32, tf.int64):
        raise TypeError(f"{name} must be int32 or int64, got {tensor.dtype.name}")
    return tensor
