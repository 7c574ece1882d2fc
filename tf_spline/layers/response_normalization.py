"""Local response normalisation, which the paper's MNIST network uses and Keras lacks."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_spline.layers.full_precision import FullPrecisionLayer, Shape
from tf_spline.ops import arguments

_MAX_CHANNELS = 4096  # The band matrix grows with their square.


@keras.saving.register_keras_serializable(package="tf_spline")
class LocalResponseNormalization(FullPrecisionLayer):
    """Divides each channel by the energy of the channels around it (Krizhevsky et al., NeurIPS 2012).

        out[..., c] = x[..., c] / (bias + alpha * sum(x[..., c - radius : c + radius + 1] ** 2)) ** beta

    It equals `tf.nn.local_response_normalization`, for inputs of any rank. The sums are one product with a
    band matrix, which on a CPU is several times faster to train for tens of channels.

    Example:

    >>> layer = tf_spline.layers.LocalResponseNormalization(radius=1, bias=7, alpha=1, beta=0.5)
    >>> layer(np.array([[3.0, 0.0, 0.0]])).numpy().round(3)
    array([[0.75, 0.  , 0.  ]], dtype=float32)

    Args:
        radius: The number of channels on each side in the sum.
        bias, alpha, beta: Positive, as in the formula. Caffe's `alpha` is `2 * radius + 1` times this.

    Input and output shape:
        `[B, ..., C]`.
    """

    def __init__(
        self, radius: int = 2, bias: float = 2.0, alpha: float = 1e-4, beta: float = 0.75, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.radius = arguments.whole_number("radius", radius, 0)
        self.bias = arguments.positive_number("bias", bias)
        self.alpha = arguments.positive_number("alpha", alpha)
        self.beta = arguments.positive_number("beta", beta)
        self.input_spec = keras.InputSpec(min_ndim=2)

    def build(self, input_shape: Shape) -> None:
        if input_shape[-1] is None:
            raise ValueError(f"{self.name} needs a known number of channels, got shape {input_shape}")
        arguments.whole_number(f"{self.name}'s number of channels", input_shape[-1], 0, _MAX_CHANNELS)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        channels = np.arange(inputs.shape[-1])
        band = self.alpha * (np.abs(channels[:, None] - channels) <= self.radius)
        rows = tf.reshape(tf.cast(inputs, self.full_dtype), (-1, len(channels)))
        energy = tf.matmul(tf.square(rows), tf.constant(band, rows.dtype))
        energy = tf.nn.bias_add(energy, tf.constant(self.bias, rows.dtype, channels.shape))
        if self.beta == 0.75:  # The usual exponent. Two square roots are far faster than `pow`.
            root = tf.math.rsqrt(energy)
            factor = root * tf.sqrt(root)
        else:
            factor = energy**-self.beta
        return tf.cast(tf.reshape(rows * factor, tf.shape(inputs)), self.compute_dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        options = {"radius": self.radius, "bias": self.bias, "alpha": self.alpha, "beta": self.beta}
        return super().get_config() | options
