"""Fixed Gaussian-derivative bases on signals, images and volumes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_spline.layers.full_precision import FullPrecisionLayer, Shape
from tf_spline.ops import arguments
from tf_spline.ops.gaussian import apply_bank
from tf_spline.ops.gaussian_bank import Bank, Term


class GaussianBasis(FullPrecisionLayer):
    """Each channel's Gaussian derivatives up to a total order, at one or more scales. Nothing is trained.

    From "Structured Receptive Fields in CNNs" (Jacobsen, van Gemert, Lou and Smeulders, CVPR 2016). A *term*
    is a scale and one derivative order per axis. Its response is, with zeros beyond the borders,

        scipy.ndimage.gaussian_filter(channel, sigma, order=orders, mode="constant") * sigma**sum(orders)

    Terms are ordered by scale, then by total order, then in descending lexicographic order. Orders 2, 3 and
    4 give 6, 10 and 15 terms per scale in 2-D, and 10, 20 and 35 in 3-D.

    Example:

    >>> layer = tf_spline.layers.GaussianBasis2D(sigma=1.5, order=2)
    >>> layer(np.ones((1, 28, 28, 3))).shape
    TensorShape([1, 28, 28, 18])
    >>> [term.orders for term in layer.terms]
    [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]

    Args:
        sigma: One scale or a list of them, in the units of `spacing`.
        order: The highest total order, from 0 to 6.
        strides: One value or one per axis. Outputs are aligned as in `tf.nn.convolution`.
        padding: `"same"`, `"valid"` or `"full"`, with zeros, for the largest scale's support.
        truncate: The radius in sigmas, rounded up to at most 512 whole voxels. The default is
            `3 + order / 2`, because the authors' 3 truncates high orders.
        spacing: The size of a voxel: one value or one per axis.
        discretization: `"sampled"` needs a sigma of at least 0.75 voxels. `"discrete"` takes central
            differences of Lindeberg's discrete Gaussian and is accurate at any scale. Its radius is
            `ceil(order / 2)` voxels larger.
        smooth_every_scale: If false, only the first scale keeps its term of order 0, as in RFNiN.
        data_format: `"channels_last"`, or `"channels_first"` at the cost of two transposes. The default is
            Keras's setting.

    Input shape:
        `[B, *sizes, C]`. The sizes may be unknown, and smaller than the support unless padding is `"valid"`.

    Output shape:
        `[B, *new_sizes, M * C]`. Channel `m * C + c` is term `m` of input channel `c`.
    """

    rank: int

    def __init__(
        self,
        sigma: float | Sequence[float],
        order: int,
        strides: int | Sequence[int] = 1,
        padding: str = "same",
        truncate: float | None = None,
        spacing: float | Sequence[float] = 1.0,
        discretization: str = "sampled",
        smooth_every_scale: bool = True,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        options = strides, padding, truncate, spacing, discretization, smooth_every_scale
        self.bank = Bank.of(self.rank, sigma, order, *options)
        self.data_format = arguments.one_of(
            "data_format",
            data_format or keras.config.image_data_format(),
            ("channels_last", "channels_first"),
        )
        self._channel_axis = 1 if self.data_format == "channels_first" else -1
        self.input_spec = keras.InputSpec(ndim=self.rank + 2)

    @property
    def sigma(self) -> tuple[float, ...]:
        """The current scales."""
        return self.bank.sigma

    @property
    def terms(self) -> list[Term]:
        """Each term's `(sigma, orders)`: by scale, by total order, then in descending lexicographic order."""
        return self.bank.terms(self.sigma)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        x = keras.ops.moveaxis(inputs, 1, -1) if self._channel_axis == 1 else inputs
        out = self._filter(tf.cast(x, self.compute_dtype))
        return keras.ops.moveaxis(out, -1, 1) if self._channel_axis == 1 else out

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        shape = list(input_shape)
        channels = self._output_channels(shape.pop(self._channel_axis))
        sizes = self._support().output_sizes(shape[1:])
        return (shape[0], channels, *sizes) if self._channel_axis == 1 else (shape[0], *sizes, channels)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | dataclasses.asdict(self.bank) | {"data_format": self.data_format}

    def basis_filters(self) -> np.ndarray:
        """The terms as dense filters, `[*support, M]`, in the orientation of a Keras convolution's kernel."""
        bank = dataclasses.replace(self._support(), strides=(1,) * self.rank, padding="full")
        impulse = tf.ones((1,) * (self.rank + 2), self.full_dtype)
        responses = apply_bank(bank, impulse, sigma=tf.constant(self.sigma, tf.float64))[0]
        return np.flip(responses.numpy(), tuple(range(self.rank)))

    def _support(self) -> Bank:
        """The bank that determines the radii."""
        return self.bank

    def _filter(self, x: tf.Tensor) -> tf.Tensor:
        return apply_bank(self.bank, x)

    def _output_channels(self, channels: int | None) -> int | None:
        return None if channels is None else len(self.terms) * channels


@keras.saving.register_keras_serializable(package="tf_spline")
class GaussianBasis1D(GaussianBasis):
    __doc__ = GaussianBasis.__doc__
    rank = 1


@keras.saving.register_keras_serializable(package="tf_spline")
class GaussianBasis2D(GaussianBasis):
    __doc__ = GaussianBasis.__doc__
    rank = 2


@keras.saving.register_keras_serializable(package="tf_spline")
class GaussianBasis3D(GaussianBasis):
    __doc__ = GaussianBasis.__doc__
    rank = 3
