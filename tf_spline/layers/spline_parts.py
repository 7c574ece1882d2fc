"""The two stages of a spline convolution, for models that need each edge's message."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_spline import ops
from tf_spline.layers.full_precision import FullPrecisionLayer, Shape
from tf_spline.layers.graph_layer import GraphLayer
from tf_spline.layers.weight_options import WeightOptions, fan_in_uniform
from tf_spline.ops import arguments
from tf_spline.ops.spline_grid import Grid


@keras.saving.register_keras_serializable(package="tf_spline")
class SplineBasis(FullPrecisionLayer):
    """The B-spline products and weight indices of each edge's taps. It has no weights.

    Example:

    >>> basis, weight_index = tf_spline.layers.SplineBasis(kernel_size=3)(np.array([[0.375]]))
    >>> basis.numpy().tolist(), weight_index.numpy().tolist()
    ([[0.25, 0.75]], [[0, 1]])

    Args:
        kernel_size, degree, is_open_spline: As in `SplineConv`.

    Input shape:
        `pseudo`: `[E, D]`.

    Output shapes:
        `(basis, weight_index)`, both `[E, (degree + 1)^D]`.
    """

    def __init__(
        self,
        kernel_size: int | Sequence[int],
        degree: int = 1,
        is_open_spline: bool | Sequence[bool] = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.degree = Grid.check(kernel_size, is_open_spline, degree).degree
        self.kernel_size = np.asarray(kernel_size).tolist()
        self.is_open_spline = np.asarray(is_open_spline).tolist()

    def build(self, input_shape: Any) -> None:
        self.grid = Grid.of(self.kernel_size, self.is_open_spline, self.degree, input_shape)

    def call(self, pseudo: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return ops.spline_basis(tf.cast(pseudo, self.full_dtype), *self.grid)

    def compute_output_spec(self, pseudo: keras.KerasTensor) -> tuple[keras.KerasTensor, keras.KerasTensor]:
        shape = (pseudo.shape[0], self.grid.taps)
        return keras.KerasTensor(shape, self.full_dtype), keras.KerasTensor(shape, "int32")

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "kernel_size": self.kernel_size,
            "degree": self.degree,
            "is_open_spline": self.is_open_spline,
        }


@keras.saving.register_keras_serializable(package="tf_spline")
class SplineWeighting(GraphLayer):
    """Each edge's message: `sum_s basis[e, s] * (x[e] @ kernel[weight_index[e, s]])`.

    Example:

    >>> basis, weight_index = tf_spline.layers.SplineBasis(kernel_size=5)(np.full((7, 2), 0.3))
    >>> tf_spline.layers.SplineWeighting(16, kernel_size=(5, 5))([np.ones((7, 4)), basis, weight_index]).shape
    TensorShape([7, 16])

    Args:
        filters: The number of output channels.
        kernel_size: The basis's control points, one number per dimension, or their product `K`.
        kernel_initializer, kernel_regularizer, kernel_constraint: As in `SplineConv`.

    Input shapes:
        `[x, basis, weight_index]`: `[E, Cin]`, the features of each edge's source, and twice `[E, S]`.

    Output shape:
        `[E, filters]`.
    """

    input_names = ("x", "basis", "weight_index")

    def __init__(
        self,
        filters: int,
        kernel_size: int | Sequence[int],
        kernel_initializer: Any = None,
        kernel_regularizer: Any = None,
        kernel_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters = arguments.whole_number("filters", filters, 1)
        self.num_weights = Grid.check(kernel_size, is_open_spline=False, degree=1).weights
        self.kernel_size = np.asarray(kernel_size).tolist()
        self.kernel_options = WeightOptions(
            "kernel", kernel_initializer or fan_in_uniform(), kernel_regularizer, kernel_constraint
        )

    def build(self, input_shape: Sequence[Shape]) -> None:
        super().build(input_shape)
        self.kernel = self.kernel_options.add_to(self, (self.num_weights, input_shape[0][1], self.filters))

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        x, basis, weight_index = inputs
        return ops.spline_weighting(tf.cast(x, self.compute_dtype), self.kernel, basis, weight_index)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (input_shape[0][0], self.filters)

    def get_config(self) -> dict[str, Any]:
        config = {"filters": self.filters, "kernel_size": self.kernel_size}
        return super().get_config() | config | self.kernel_options.get_config()
