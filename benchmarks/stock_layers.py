"""Turns a model's convolutions into stock forms. Its other layers, and the spline basis, stay native."""

from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from benchmarks import stock_gaussian, stock_spline
from benchmarks.timing import name_and_xla
from tf_spline import ops
from tf_spline.layers import SplineConv
from tf_spline.layers.gaussian_basis import GaussianBasis


def _compiled(function: Callable, xla: bool) -> Callable:
    return tf.function(function, jit_compile=True, autograph=False) if xla else function


class _StockSplineConv(keras.layers.Wrapper):
    def __init__(self, layer: SplineConv, form: str, xla: bool) -> None:
        super().__init__(layer)
        self.convolve = _compiled(getattr(stock_spline, form), xla)

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        (x, edges, pseudo), layer = inputs, self.layer
        taps = stock_spline.Taps(*ops.spline_basis(pseudo, *layer.grid), *tf.unstack(edges, axis=1))
        out = self.convolve(x, tf.convert_to_tensor(layer.kernel), taps) + x @ layer.root_kernel
        return layer.activation(out if layer.bias is None else tf.nn.bias_add(out, layer.bias))

    def compute_output_shape(self, input_shape: Sequence) -> tuple:
        return self.layer.compute_output_shape(input_shape)


class _StockGaussian(keras.layers.Wrapper):
    def __init__(self, layer: GaussianBasis, form: str, xla: bool) -> None:
        super().__init__(layer)
        # Folding pays, if at all, with one input channel.
        convolve = getattr(
            stock_gaussian, "banded" if form == "folded" and layer.input.shape[-1] > 1 else form
        )(layer)
        self.convolve = _compiled(convolve, xla)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        if not self.layer.weights:
            return self.convolve(x, None)
        out = self.convolve(x, tf.convert_to_tensor(self.layer.kernel))
        return self.layer.activation(out if self.layer.bias is None else tf.nn.bias_add(out, self.layer.bias))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return self.layer.compute_output_shape(input_shape)


def with_stock_convolutions(model: keras.Model, form: str) -> keras.Model:
    """`model` on the same weights, but for the last layer's. Its spline convolutions must sum."""
    options = name_and_xla(form)

    def replace(layer: keras.Layer) -> keras.Layer:
        if layer is model.layers[-1]:  # A copy, since a layer in two models has no one `input`.
            return type(layer).from_config(layer.get_config())
        if isinstance(layer, SplineConv):
            return _StockSplineConv(layer, *options)
        return _StockGaussian(layer, *options) if isinstance(layer, GaussianBasis) else layer

    return keras.models.clone_model(model, clone_function=replace)
