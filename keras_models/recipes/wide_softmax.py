"""Training a model whose last dense layer has thousands of classes, without ever holding its logits.

For a mesh of 10,000 vertices the logits take 400 MB, and Keras's loss, accuracy and gradients each make
fresh copies of that size. Here a few hundred rows at a time go from features to loss and gradients while
they are in cache. The result is the exact cross-entropy; the three matrix products are most of the time.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

_LOGITS_PER_CHUNK = 5_000_000  # 20 MB. Past 32 MB, malloc maps fresh pages for every tensor.


class WideSoftmaxTrainer(keras.Model):
    """Fits `model`, which ends in a `Dense` layer of logits, to integer labels.

    Compile it with an optimizer alone. It reports `loss` and `accuracy`.
    """

    def __init__(self, model: keras.Model) -> None:
        super().__init__()
        self.head = model.layers[-1]
        self.trunk = keras.Model(model.input, self.head.input)
        self.accuracy = keras.metrics.Mean(name="accuracy")
        self.built = True

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        return self.trunk(inputs, training=training)

    def compute_loss(
        self, x: Any, y: tf.Tensor, y_pred: tf.Tensor, sample_weight: Any = None, training: bool = True
    ) -> tf.Tensor:
        if sample_weight is not None:
            raise ValueError("WideSoftmaxTrainer takes no masks or sample weights.")
        # With a column of ones, the matrix products also add the bias and sum its gradient.
        features = tf.pad(tf.cast(y_pred, tf.float32), [[0, 0], [0, 1]], constant_values=1)
        weights = tf.concat([tf.transpose(self.head.kernel), self.head.bias[:, None]], axis=1)
        loss, predicted = cross_entropy(features, weights, y, differentiable=training)
        self.accuracy.update_state(tf.equal(predicted, tf.cast(y, tf.int64)))
        return tf.add_n([loss, *self.losses])


def best_classes(model: keras.Model, inputs: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns the most likely class of each row of a Functional model's logits, and its probability."""
    last = model.layers[-1]
    trunk, head = (
        (keras.Model(model.input, last.input), last)
        if isinstance(last, keras.layers.Dense)
        else (model, tf.identity)
    )
    features, rows = trunk(inputs), _rows_per_chunk(model.output.shape[-1])
    chunks = (head(features[start : start + rows]) for start in range(0, len(features), rows))
    best = [(tf.argmax(logits, axis=1), tf.reduce_max(tf.nn.softmax(logits), axis=1)) for logits in chunks]
    classes, probabilities = map(np.concatenate, zip(*best, strict=True))
    return classes, probabilities


def _rows_per_chunk(classes: int) -> int:
    return max(_LOGITS_PER_CHUNK // classes, 1)


def cross_entropy(
    features: tf.Tensor, weights: tf.Tensor, labels: tf.Tensor, differentiable: bool = True
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the mean softmax cross-entropy of the logits `features @ weights.T`, and each row's best class.

    Args:
        features: `[N, C]`.
        weights: `[classes, C]`.
        labels: `[N]` integers in `[0, classes)`.
        differentiable: whether gradients will be asked for. Without, it takes a third of the time.
    """

    @tf.custom_gradient
    def summed_log_partition(features: tf.Tensor, weights: tf.Tensor) -> tuple[tuple, Callable]:
        total, predicted, d_features, d_weights = _scan_rows(features, weights, differentiable)
        return (total, predicted), lambda upstream, _: (upstream * d_features, upstream * d_weights)

    total, predicted = summed_log_partition(features, weights)
    true_logits = features * tf.gather(weights, labels)
    return (total - tf.reduce_sum(true_logits)) / tf.cast(tf.shape(features)[0], total.dtype), predicted


def _scan_rows(features: tf.Tensor, weights: tf.Tensor, differentiable: bool) -> tuple[tf.Tensor, ...]:
    """Returns the sum over rows of `logsumexp(logits)`, the best classes, and the sum's two gradients."""
    rows = _rows_per_chunk(weights.shape[0])
    chunks = (tf.shape(features)[0] + rows - 1) // rows

    def step(
        chunk: tf.Tensor,
        total: tf.Tensor,
        best: tf.TensorArray,
        d_features: tf.TensorArray,
        d_weights: tf.Tensor,
    ) -> tuple:
        block = features[chunk * rows : (chunk + 1) * rows]
        logits = tf.matmul(block, weights, transpose_b=True)
        classes = tf.argmax(logits, axis=1)
        # Taking the peak from the argmax also lets the next two ops reuse the logits' buffer.
        peak = tf.gather(logits, classes[:, None], batch_dims=1)
        scores = tf.exp(logits - peak)
        partition = tf.reduce_sum(scores, axis=1, keepdims=True)
        if differentiable:
            # The softmax is scores / partition. Dividing the narrow factors saves a pass over it.
            d_features = d_features.write(chunk, tf.matmul(scores, weights) / partition)
            d_weights += tf.matmul(scores, block / partition, transpose_a=True)
        total += tf.reduce_sum(peak + tf.math.log(partition))
        return chunk + 1, total, best.write(chunk, classes), d_features, d_weights

    def pieces(dtype: tf.DType, *shape: int) -> tf.TensorArray:
        return tf.TensorArray(dtype, chunks, infer_shape=False, element_shape=[None, *shape])

    dtype = features.dtype
    start = (
        0,
        tf.zeros([], dtype),
        pieces(tf.int64),
        pieces(dtype, weights.shape[1]),
        tf.zeros_like(weights),
    )
    _, total, best, d_features, d_weights = tf.while_loop(
        lambda chunk, *_: chunk < chunks, step, start, parallel_iterations=1
    )
    return total, best.concat(), d_features.concat() if differentiable else None, d_weights
