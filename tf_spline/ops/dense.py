"""A dense layer's product and bias, with weight gradients that stay accurate over millions of rows.

TensorFlow's gradients add the rows sequentially, which loses up to 1% in float32, and far more in bfloat16.
These sum blocks of rows in the weights' precision, and then the blocks in float64.
"""

from typing import Any

import tensorflow as tf

from tf_spline.ops.shapes import sizes

# Rows per block, for a relative error of at most about 4e-6. A matrix product keeps several partial sums.
_SUM_ROWS, PRODUCT_ROWS = 256, 1024


@tf.custom_gradient
def matmul(x: tf.Tensor, weight: tf.Tensor) -> tuple[tf.Tensor, Any]:
    """`[..., C] @ [C, F]` in the type of `x`, which may be narrower than that of `weight`."""

    def gradients(out_grad: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        out_grad = _shaped_like(out, out_grad)
        x_grad = tf.matmul(out_grad, tf.cast(weight, x.dtype), transpose_b=True)
        return x_grad, _sum_outer_products(tf.cast(x, weight.dtype), tf.cast(out_grad, weight.dtype))

    out = tf.matmul(x, tf.cast(weight, x.dtype))
    return out, gradients


@tf.custom_gradient
def left_matmul(weight: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, Any]:
    """`[F, C] @ [..., C, columns]`, both of one type."""

    def gradients(out_grad: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        weight_grad = _sum_outer_products(*map(tf.linalg.matrix_transpose, (out_grad, x)))
        return weight_grad, tf.matmul(weight, out_grad, transpose_a=True)

    return tf.matmul(weight, x), gradients


@tf.custom_gradient
def bias_add(x: tf.Tensor, bias: tf.Tensor) -> tuple[tf.Tensor, Any]:
    """`[..., C] + [C]` in the type of `x`, which may be narrower than that of `bias`."""

    def gradients(out_grad: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        out_grad = _shaped_like(x, out_grad)
        blocks, rest = _in_blocks(tf.cast(out_grad, bias.dtype), _SUM_ROWS)
        count, length, channels = sizes(blocks)
        # Any grouping of the rows will do, and TensorFlow is fastest at summing a few long rows.
        sums = tf.reduce_sum(tf.reshape(blocks, (length, count * channels)), 0)
        return out_grad, _total(tf.reshape(sums, (count, channels)), rest)

    return tf.nn.bias_add(x, tf.cast(bias, x.dtype)), gradients


def _shaped_like(tensor: tf.Tensor, gradient: Any) -> tf.Tensor:
    """Makes a gradient dense and of known shape. Eager `ensure_shape` would cache a kernel per shape."""
    if tf.executing_eagerly():
        return tf.convert_to_tensor(gradient)
    return tf.ensure_shape(gradient, tensor.shape)


def _sum_outer_products(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """`[C, F]` from `[..., C]` and `[..., F]`: the sum of the outer products of their rows."""
    blocks, rests = zip(*(_in_blocks(side, PRODUCT_ROWS) for side in (left, right)), strict=True)
    return _total(tf.matmul(*blocks, transpose_a=True), tf.matmul(*rests, transpose_a=True)[None])


def _in_blocks(tensor: tf.Tensor, length: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The full blocks of rows, `[blocks, length, columns]`, and the remaining rows."""
    rows, columns = tf.reduce_prod(tf.shape(tensor)[:-1]), tf.shape(tensor)[-1]
    # The length is fixed, since oneDNN compiles and caches a batched GEMM for each shape.
    values, block_size = tf.reshape(tensor, [-1]), length * columns
    blocks = tf.minimum(rows // length, tf.int32.max // tf.maximum(block_size, 1))
    whole, rest = values[: blocks * block_size], values[blocks * block_size :]
    return tf.reshape(whole, (blocks, length, columns)), tf.reshape(rest, (rows - blocks * length, columns))


def _total(*parts: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.reduce_sum(tf.cast(tf.concat(parts, 0), tf.float64), 0), parts[0].dtype)
