"""Turns a model's convolutions into stock forms. Its other layers, and the spline basis, stay native."""

from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from benchmarks import stock_gaussian, stock_spline
from benchmarks.timing import name_and_xla
from tf_spline import ops
from tf_spline.layers import SplineConv
from tf_spline.layers.gaussian_basis import GaussianBasis


class _StockLayer(keras.layers.Wrapper):
    def __init__(self, layer: keras.Layer, convolve: Callable, xla: bool) -> None:
        super().__init__(layer)
        self.convolve = tf.function(convolve, jit_compile=True, autograph=False) if xla else convolve

    def finish(self, out: tf.Tensor) -> tf.Tensor:
        return self.layer.activation(out if self.layer.bias is None else tf.nn.bias_add(out, self.layer.bias))

    def compute_output_shape(self, input_shape: Sequence) -> tuple:
        return self.layer.compute_output_shape(input_shape)


class _StockSplineConv(_StockLayer):
    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        (x, edges, pseudo), layer = inputs, self.layer
        taps = stock_spline.Taps(*ops.spline_basis(pseudo, *layer.grid), *tf.unstack(edges, axis=1))
        return self.finish(self.convolve(x, tf.convert_to_tensor(layer.kernel), taps) + x @ layer.root_kernel)


class _StockGaussian(_StockLayer):
    def call(self, x: tf.Tensor) -> tf.Tensor:
        if not self.layer.weights:
            return self.convolve(x, None)
        return self.finish(self.convolve(x, tf.convert_to_tensor(self.layer.kernel)))


def with_stock_convolutions(model: keras.Model, form: str) -> keras.Model:
    """A clone that shares all weights except the last layer's. Its spline convolutions must sum."""
    name, xla = name_and_xla(form)

    def replace(layer: keras.Layer) -> keras.Layer:
        if layer is model.layers[-1]:  # A copy, since a layer in two models has no unique `input`.
            return type(layer).from_config(layer.get_config())
        if isinstance(layer, SplineConv):
            return _StockSplineConv(layer, getattr(stock_spline, name), xla)
        if isinstance(layer, GaussianBasis):
            # Folding can only be faster with one input channel.
            chosen = "banded" if name == "folded" and layer.input.shape[-1] > 1 else name
            return _StockGaussian(layer, getattr(stock_gaussian, chosen)(layer), xla)
        return layer

    return keras.models.clone_model(model, clone_function=replace)
