"""Convolutions whose filters are learned sums of Gaussian derivatives."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_spline.layers.full_precision import Shape
from tf_spline.layers.gaussian_basis import GaussianBasis
from tf_spline.layers.learned_scales import LearnedScales
from tf_spline.layers.weight_options import WeightOptions
from tf_spline.ops import arguments
from tf_spline.ops.gaussian import apply_bank
from tf_spline.ops.gaussian_bank import Bank

_RECTIFIERS = tuple(map(keras.activations.get, ("relu", "relu6", "leaky_relu", "gelu", "silu")))
_SCALED_BY_FAN = keras.initializers.VarianceScaling, keras.initializers.Orthogonal
_STORED_RANGE = "sigma_range"


class StructuredConv(GaussianBasis):
    """A convolution with structured receptive fields: a Gaussian basis layer, then a 1x1 convolution.

    From "Structured Receptive Fields in CNNs" (Jacobsen, van Gemert, Lou and Smeulders, CVPR 2016):

        out = activation(sum(term_m(x) @ kernel[m] for m in terms) + bias)

    The responses are mixed tile by tile and never stored. The basis is separable, so the cost grows with the
    radius, not with the area.

    Example:

    >>> layer = tf_spline.layers.StructuredConv2D(32, sigma=[1, 2], order=3, activation="relu")
    >>> layer(np.ones((1, 28, 28, 3))).shape
    TensorShape([1, 28, 28, 32])
    >>> layer.kernel.shape, layer.dense_kernel().shape
    (TensorShape([20, 3, 32]), (19, 19, 3, 32))

    Args:
        filters: The number of output channels.
        sigma, order, strides, padding, truncate, spacing, discretization, smooth_every_scale, data_format: As
            in `GaussianBasis2D`.
        use_bias: Whether to add a bias.
        activation: Applied to the result.
        learn_sigma: Whether to train the scales, each as a sigmoid between the bounds of its range. The upper
            bound determines the radius. Their gradient adds a pass per spatial axis to the usual three.
        sigma_range: `(low, high)`, or one such pair per scale. By default half to twice each initial scale,
            within the basis's limits. A scale given at a bound starts 0.1% of the range inside it.
        kernel_initializer: By default normal, with variance `1 / (Cin * scales * prod(orders!))` per term,
            doubled if `activation` is ReLU-like. Smooth inputs then keep their scale at any depth. Keras's
            variance-scaling and orthogonal initializers get the same ratios between terms, at their own gain.
        bias_initializer, kernel_regularizer, bias_regularizer, kernel_constraint, bias_constraint: As in
            Keras.

    Input shape:
        `[B, *sizes, Cin]`.

    Output shape:
        `[B, *new_sizes, filters]`.

    Weights:
        `kernel` `[M, Cin, filters]`, `bias` `[filters]`, and with `learn_sigma`, `sigma_logit` `[scales]`.
    """

    def __init__(
        self,
        filters: int,
        sigma: float | Sequence[float],
        order: int,
        strides: int | Sequence[int] = 1,
        padding: str = "same",
        truncate: float | None = None,
        spacing: float | Sequence[float] = 1.0,
        discretization: str = "sampled",
        smooth_every_scale: bool = True,
        use_bias: bool = True,
        activation: Any = None,
        learn_sigma: bool = False,
        sigma_range: Sequence[float] | Sequence[Sequence[float]] | None = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        options = strides, padding, truncate, spacing, discretization, smooth_every_scale
        super().__init__(sigma, order, *options, **kwargs)
        self.filters = arguments.whole_number("filters", filters, 1)
        self.use_bias, self.learn_sigma = use_bias, learn_sigma
        self.activation = keras.activations.get(activation)
        if sigma_range is not None and not learn_sigma:
            raise ValueError(f"sigma_range={sigma_range!r} has no effect without learn_sigma=True")
        self._scales = LearnedScales(self.bank, sigma_range) if learn_sigma else None
        self.sigma_range = self._scales.bounds if self._scales else None
        self.kernel_options = WeightOptions(
            "kernel", kernel_initializer, kernel_regularizer, kernel_constraint
        )
        self.bias_options = WeightOptions("bias", bias_initializer, bias_regularizer, bias_constraint)
        self.bias = self.sigma_logit = None

    @property
    def sigma(self) -> tuple[float, ...]:
        learned = self._learned_sigma()
        return self.bank.sigma if learned is None else tuple(learned.numpy().tolist())

    def build(self, input_shape: Shape) -> None:
        channels = input_shape[self._channel_axis]
        if channels is None:
            raise ValueError(
                f"{type(self).__name__} needs a known number of channels, got shape {input_shape}"
            )
        self.input_spec = keras.InputSpec(ndim=self.rank + 2, axes={self._channel_axis: channels})
        shape = len(self.terms), channels, self.filters
        self.kernel = self.kernel_options.add_to(self, shape, initializer=self._initial_kernel)
        if self.use_bias:
            self.bias = self.bias_options.add_to(self, (self.filters,))
        if self._scales:
            self.sigma_logit = self._scales.add_logits(self)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "filters": self.filters,
            "use_bias": self.use_bias,
            "activation": keras.activations.serialize(self.activation),
            "learn_sigma": self.learn_sigma,
            "sigma_range": self._scales.config() if self._scales else None,
            **self.kernel_options.get_config(),
            **self.bias_options.get_config(),
        }

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        if self._scales:
            store[_STORED_RANGE] = self._scales.range

    def load_own_variables(self, store: Any) -> None:
        """Restores the stored scales, even if they were saved with another `sigma_range`."""
        arrays = {key: store[key] for key in list(store.keys())}
        stored_range = arrays.pop(_STORED_RANGE, self.sigma_range)  # Release 0.1.0's logits span the bounds.
        super().load_own_variables(arrays)
        if self._scales and self.sigma_logit is not None:
            self.sigma_logit.assign(self._scales.converted(self.sigma_logit.numpy(), stored_range))

    def dense_kernel(self) -> np.ndarray:
        """The kernel, `[*support, Cin, filters]`, with which an ordinary convolution equals this layer."""
        if not self.built:
            raise ValueError(f"{self.name} has no weights yet: build it or call it first")
        return np.tensordot(self.basis_filters(), self.kernel.numpy(), 1)

    def _initial_kernel(self, shape: Sequence[int], dtype: str | None = None) -> tf.Tensor:
        given = self.kernel_options.initializer
        if given is not None and not isinstance(given, _SCALED_BY_FAN):
            return given(shape, dtype=dtype)
        # With variances of 1 / prod(orders!), the expected power gain at frequency w is
        # exp(-s) * sum(s^k / k! for k <= order), s = (sigma w)^2. That is as flat as the basis allows and
        # never exceeds 1, so no frequency grows from layer to layer.
        orders = [term.orders for term in self.bank.terms(self.bank.sigma)]
        shares = np.array([orders.count(each) * math.prod(map(math.factorial, each)) for each in orders])
        if given is None:
            gain = 2 if self.activation in _RECTIFIERS else 1
            return (
                keras.random.normal(shape, dtype=dtype) * np.sqrt(gain / (shape[1] * shares))[:, None, None]
            )
        # Keras's fan counts each term as an independent input of unit variance, which overestimates it.
        return given(shape, dtype=dtype) * np.sqrt(len(orders) / shares)[:, None, None]

    def _learned_sigma(self) -> tf.Tensor | None:
        return self._scales.sigma(self.sigma_logit) if self._scales and self.sigma_logit is not None else None

    def _support(self) -> Bank:
        if self.sigma_range is None:
            return self.bank
        return dataclasses.replace(self.bank, sigma=tuple(self.sigma_range[:, 1]))

    def _filter(self, x: tf.Tensor) -> tf.Tensor:
        out = apply_bank(self._support(), x, self.kernel, self._learned_sigma())
        if self.bias is not None:
            out = self.add_bias(out, self.bias)
        return self.activation(out)

    def _output_channels(self, channels: int | None) -> int:
        return self.filters


@keras.saving.register_keras_serializable(package="tf_spline")
class StructuredConv1D(StructuredConv):
    __doc__ = StructuredConv.__doc__
    rank = 1


@keras.saving.register_keras_serializable(package="tf_spline")
class StructuredConv2D(StructuredConv):
    __doc__ = StructuredConv.__doc__
    rank = 2


@keras.saving.register_keras_serializable(package="tf_spline")
class StructuredConv3D(StructuredConv):
    __doc__ = StructuredConv.__doc__
    rank = 3
