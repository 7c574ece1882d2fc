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


class WideSoftmaxModel(keras.Model):
    """Fits `model`, which ends in a `Dense` layer of logits, to integer labels.

    Compile it with an optimizer alone. It reports `loss` and `accuracy`.
    """

    def __init__(self, model: keras.Model) -> None:
        super().__init__()
        self.network, self.head = model, model.layers[-1]
        self.trunk = keras.Model(model.input, self.head.input)
        self.accuracy = keras.metrics.Mean(name="accuracy")
        self.built = True

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        self._is_training = training  # Keras does not tell a loss.
        return self.trunk(inputs, training=training)

    def compile(self, optimizer: keras.Optimizer) -> None:
        super().compile(optimizer, loss=self._cross_entropy)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> dict[str, tf.Tensor]:
        if sample_weight is not None:
            raise ValueError("WideSoftmaxModel takes no masks or sample weights.")
        return self.get_metrics_result()

    def _cross_entropy(self, labels: tf.Tensor, features: tf.Tensor) -> tf.Tensor:
        labels = tf.cast(labels, tf.int64)
        # With a column of ones, the matrix products also add the bias and sum its gradient.
        features = tf.pad(features, [[0, 0], [0, 1]], constant_values=1)
        weights = tf.concat([tf.transpose(self.head.kernel), self.head.bias[:, None]], axis=1)
        losses, predicted = cross_entropy(features, weights, labels, differentiable=self._is_training)
        self.accuracy.update_state(tf.equal(predicted, labels))
        return losses


def best_classes(model: keras.Model) -> Callable[[Any], tuple[np.ndarray, np.ndarray]]:
    """Returns a function from a Functional model's inputs to each row's best class and its probability."""
    last, rows = model.layers[-1], _rows_per_chunk(model.output.shape[-1])
    is_dense = isinstance(last, keras.layers.Dense)
    trunk, head = (keras.Model(model.input, last.input), last) if is_dense else (model, tf.identity)

    def predict(inputs: Any) -> tuple[np.ndarray, np.ndarray]:
        features = trunk.predict_on_batch(inputs)
        chunks = (head(features[start : start + rows]) for start in range(0, len(features), rows))
        best = [(tf.argmax(each, axis=1), tf.reduce_max(tf.nn.softmax(each), axis=1)) for each in chunks]
        classes, probabilities = map(np.concatenate, zip(*best, strict=True))
        return classes, probabilities

    trunk.jit_compile = False  # On a GPU, Keras would compile again for each size of input.
    return predict


def _rows_per_chunk(classes: int) -> int:
    return max(_LOGITS_PER_CHUNK // classes, 1)


def cross_entropy(
    features: tf.Tensor, weights: tf.Tensor, labels: tf.Tensor, differentiable: bool = True
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns each row's softmax cross-entropy of the logits `features @ weights.T`, and its best class.

    The gradient is right only for a loss that weighs all rows alike.

    Args:
        features: `[N, C]`.
        weights: `[classes, C]`.
        labels: `[N]` integers in `[0, classes)`.
        differentiable: whether gradients will be asked for. Without, it takes a third of the time.
    """

    @tf.custom_gradient
    def log_partition(features: tf.Tensor, weights: tf.Tensor) -> tuple[tuple, Callable]:
        values, predicted, d_features, d_weights = _scan_rows(features, weights, differentiable)

        def gradient(upstream: tf.Tensor, _: None) -> tuple[tf.Tensor, tf.Tensor]:
            factor = tf.reduce_sum(upstream[:1])  # A replica may have no rows.
            return factor * d_features, factor * d_weights

        return (values, predicted), gradient

    values, predicted = log_partition(features, weights)
    return values - tf.reduce_sum(features * tf.gather(weights, labels), axis=1), predicted


def _scan_rows(features: tf.Tensor, weights: tf.Tensor, differentiable: bool) -> tuple[tf.Tensor, ...]:
    """Returns each row's `logsumexp(logits)` and best class, and the two gradients of the former's sum."""
    rows = _rows_per_chunk(weights.shape[0])
    chunks = tf.maximum((tf.shape(features)[0] + rows - 1) // rows, 1)

    def step(chunk: tf.Tensor, values: Any, best: Any, d_features: Any, d_weights: tf.Tensor) -> tuple:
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
        values = values.write(chunk, (peak + tf.math.log(partition))[:, 0])
        return chunk + 1, values, best.write(chunk, classes), d_features, d_weights

    def pieces(dtype: tf.DType, *shape: int) -> tf.TensorArray:
        return tf.TensorArray(dtype, chunks, infer_shape=False, element_shape=[None, *shape])

    dtype = features.dtype
    start = 0, pieces(dtype), pieces(tf.int64), pieces(dtype, weights.shape[1]), tf.zeros_like(weights)
    _, values, best, d_features, d_weights = tf.while_loop(
        lambda chunk, *_: chunk < chunks, step, start, parallel_iterations=1
    )
    return values.concat(), best.concat(), d_features.concat() if differentiable else None, d_weights
