"""The SplineCNN convolution."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_spline import ops
from tf_spline.layers.full_precision import FullPrecisionLayer, Shape
from tf_spline.layers.pyg_state import load_pyg_state
from tf_spline.layers.weight_options import WeightOptions, fan_in_uniform
from tf_spline.ops import arguments, dense
from tf_spline.ops.batch import checked_weights
from tf_spline.ops.shapes import sizes
from tf_spline.ops.spline import AGGREGATIONS
from tf_spline.ops.spline_grid import Grid
from tf_spline.ops.weighted import divide_by_totals, neighbor_totals


@keras.saving.register_keras_serializable(package="tf_spline")
class SplineConv(FullPrecisionLayer):
    """Convolution on a graph, with a B-spline kernel over the edges' pseudo-coordinates.

    From "SplineCNN: Fast Geometric Deep Learning with Continuous B-Spline Kernels" (Fey, Lenssen, Weichert
    and Müller, CVPR 2018). With `kernel(u)` the B-spline surface through the weights,

        out[i] = aggregate(x[j] @ kernel(pseudo[e]) for e = (j, i) in edges) + x[i] @ root_kernel + bias

    Example:

    >>> x, edges, pseudo = np.ones((3, 4)), np.array([[0, 1], [2, 1]]), np.array([[0.1, 0.9], [0.5, 0.5]])
    >>> tf_spline.layers.SplineConv(16, kernel_size=5)([x, edges, pseudo]).shape
    TensorShape([3, 16])

    Args:
        filters: The number of output channels.
        kernel_size: Control points, as one number or one per dimension of `pseudo`.
        degree: The B-splines' degree: 1, 2 or 3.
        is_open_spline: False for a periodic dimension, such as an angle; one value or one per dimension.
        aggregation: `"mean"`, `"sum"` or `"max"`. A node that no edge reaches aggregates to 0.
        root_weight: Whether to add `x[i] @ root_kernel`.
        use_bias: Whether to add a bias.
        activation: Applied to the result.
        kernel_initializer: By default uniform within `1 / sqrt(K * Cin)`.
        root_initializer: By default uniform within `1 / sqrt(Cin)`.
        bias_initializer, kernel_regularizer, bias_regularizer, kernel_constraint, bias_constraint: As in
            Keras. The kernel's regularizer and constraint also apply to the root kernel.

    Input shapes:
        `[x, edges, pseudo]`: `[N, Cin]` or `[B, N, Cin]`; `[E, 2]` with rows `(source, target)`; and `[E, D]`
        in `[0, 1]`. For a bipartite graph, add `x_target`, `[M, C]` or `[B, M, C]`, which feeds the root.

    Call arguments:
        `node_weights`, `[N]`, such as vertex areas, multiply the messages from each source. The mean then
        divides by the sum of the weights, and is 0 if that is. The maximum ignores them.

    Output shape:
        `[N, filters]` or `[B, N, filters]`, with `M` for `N` on a bipartite graph.

    Weights:
        `kernel` `[K, Cin, filters]`, `root_kernel` `[Cin, filters]` and `bias` `[filters]`.
    """

    def __init__(
        self,
        filters: int,
        kernel_size: int | Sequence[int],
        degree: int = 1,
        is_open_spline: bool | Sequence[bool] = True,
        aggregation: str = "mean",
        root_weight: bool = True,
        use_bias: bool = True,
        activation: Any = None,
        kernel_initializer: Any = None,
        root_initializer: Any = None,
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters = arguments.whole_number("filters", filters, 1)
        self.degree = Grid.check(kernel_size, is_open_spline, degree).degree
        self.kernel_size = np.asarray(kernel_size).tolist()
        self.is_open_spline = np.asarray(is_open_spline).tolist()
        self.aggregation = arguments.one_of("aggregation", aggregation, AGGREGATIONS)
        self.root_weight, self.use_bias = root_weight, use_bias
        self.activation = keras.activations.get(activation)
        self.root_initializer = keras.initializers.get(root_initializer or fan_in_uniform())
        self.kernel_options = WeightOptions(
            "kernel", kernel_initializer or fan_in_uniform(), kernel_regularizer, kernel_constraint
        )
        self.bias_options = WeightOptions("bias", bias_initializer, bias_regularizer, bias_constraint)

    def build(self, input_shape: Sequence[Shape]) -> None:
        if len(input_shape) not in (3, 4) or not all(isinstance(shape, Iterable) for shape in input_shape):
            raise ValueError(
                "SplineConv takes the list [x, edges, pseudo], with x_target added for a bipartite graph. "
                f"Received shapes: {input_shape}"
            )
        x, edges, pseudo, x_target = (*input_shape, input_shape[0])[:4]
        if len(x) not in (2, 3) or len(x_target) != len(x) or None in (x[-1], x_target[-1]):
            raise ValueError(
                "SplineConv needs `x` and `x_target` both of shape [N, C] or both of shape [B, N, C], "
                f"with C known. Received shapes: {input_shape}"
            )
        if len(edges) != 2 or edges[1] not in (2, None):
            raise ValueError(
                "SplineConv needs `edges` of shape [E, 2], with rows (source, target): transpose an edge "
                f"index of shape [2, E]. Received shape {edges}."
            )
        self.grid = Grid.of(self.kernel_size, self.is_open_spline, self.degree, pseudo)
        self.kernel = self.kernel_options.add_to(self, (self.grid.weights, x[-1], self.filters))
        self.root_kernel = self.bias = None
        if self.root_weight:
            shape = (x_target[-1], self.filters)
            self.root_kernel = self.kernel_options.add_to(
                self, shape, name="root_kernel", initializer=self.root_initializer
            )
        if self.use_bias:
            self.bias = self.bias_options.add_to(self, (self.filters,))

    def call(self, inputs: Sequence[tf.Tensor], node_weights: tf.Tensor | None = None) -> tf.Tensor:
        x, edges, pseudo, *bipartite = inputs
        x = tf.cast(x, self.compute_dtype)
        x_target = tf.cast(bipartite[0], self.compute_dtype) if bipartite else x
        if len({x.shape.rank, x_target.shape.rank} - {None}) > 1:
            raise ValueError(
                f"`x` and `x_target` must have the same rank. Received: {x.shape}, {x_target.shape}"
            )
        num_targets = tf.shape(x_target)[-2] if bipartite else None
        if node_weights is None or self.aggregation == "max":
            out = ops.spline_conv(x, edges, pseudo, self.kernel, *self.grid, self.aggregation, num_targets)
        else:
            out = self._weighted_conv(x, edges, pseudo, node_weights, num_targets)
        if self.root_kernel is not None:
            root = dense.matmul(x_target, tf.cast(self.root_kernel, self.full_dtype))
            out = tf.add_n([out, root])  # unlike `+`, rejects an x_target with another number of signals
        if self.bias is not None:
            out = self.add_bias(out, self.bias)
        return self.activation(out)

    def _weighted_conv(
        self, x: tf.Tensor, edges: tf.Tensor, pseudo: tf.Tensor, weights: tf.Tensor, targets: tf.Tensor | None
    ) -> tf.Tensor:
        """Messages are linear in `x`, so the weights scale `x`: in full precision, since areas are small."""
        weights = checked_weights(weights, sizes(x)[-2], self.full_dtype)
        weighted = tf.cast(x, self.full_dtype) * tf.expand_dims(weights, 1)
        out = ops.spline_conv(weighted, edges, pseudo, self.kernel, *self.grid, "sum", targets)
        if self.aggregation == "mean":
            out = divide_by_totals(out, neighbor_totals(weights, edges, tf.shape(out)[-2]))
        return tf.cast(out, self.compute_dtype)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (*input_shape[3 if len(input_shape) == 4 else 0][:-1], self.filters)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "filters": self.filters,
            "kernel_size": self.kernel_size,
            "degree": self.degree,
            "is_open_spline": self.is_open_spline,
            "aggregation": self.aggregation,
            "root_weight": self.root_weight,
            "use_bias": self.use_bias,
            "activation": keras.activations.serialize(self.activation),
            "root_initializer": keras.initializers.serialize(self.root_initializer),
            **self.kernel_options.get_config(),
            **self.bias_options.get_config(),
        }

    def load_pyg_state(self, state: Mapping[str, Any], prefix: str = "") -> None:
        """Loads the weights of a PyTorch Geometric `SplineConv`. After an error, no weight has changed.

        The state does not record `degree` and `aggregation`, so set them as they were in PyTorch.

        Example:

        >>> layer = tf_spline.layers.SplineConv(8, kernel_size=5, root_weight=False)
        >>> layer.build([(None, 4), (None, 2), (None, 2)])
        >>> layer.load_pyg_state({"weight": np.ones((25, 4, 8)), "bias": np.zeros(8)})

        Args:
            state: a `state_dict()` of tensors or arrays: `weight`, `bias`, and `lin.weight` or else `root`.
            prefix: what this layer's names start with in a whole model's state, such as `"conv1."`.
        """
        if not self.built:
            raise ValueError("Build the layer first: call it, or the model that holds it, on its inputs.")
        load_pyg_state(state, prefix, self.grid, self.kernel, self.root_kernel, self.bias)
