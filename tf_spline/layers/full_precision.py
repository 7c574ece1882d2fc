"""The base class of all tf_spline layers."""

from typing import Any

import keras
import tensorflow as tf

from tf_spline.ops import dense, guards

Shape = tuple[int | None, ...]


class FullPrecisionLayer(keras.layers.Layer):
    """A layer that keeps coordinates and sums in float32 or float64 under any policy."""

    def __init__(self, **kwargs: Any) -> None:
        # Half precision would merge nearby positions and overflow sums, so each layer does its own casts.
        super().__init__(**(kwargs | {"autocast": False}))
        # Disables Keras's automatic XLA compilation, under which the ops are slower and errors become NaN.
        self.supports_jit = False

    @guards.nan_if_invalid
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(*args, **kwargs)

    @property
    def full_dtype(self) -> str:
        """The type for coordinates and sums: float32, or float64 if the layer's policy is."""
        return "float64" if self.compute_dtype == "float64" else "float32"

    def add_bias(self, x: tf.Tensor, bias: keras.Variable) -> tf.Tensor:
        """`x + bias`, with the bias's gradient summed accurately and in full precision."""
        return dense.bias_add(x, tf.cast(bias, self.full_dtype))
