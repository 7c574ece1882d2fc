"""Builders of networks on volumes, such as brain scans: a structured one, and its plain control.

Each returns an uncompiled Functional model from `[B, X, Y, Z, C]` to `[B, num_outputs]`, logits or numbers.
The models hold only layers of Keras and `tf_spline`, so their files load wherever `tf_spline` is imported.
"""

from collections.abc import Callable, Sequence
from functools import partial

import keras
from keras import layers

from tf_spline.layers import GaussianBasis3D, StructuredConv3D

Convolution = Callable[..., keras.Layer]  # It gets `filters`, `strides`, `activation` and `name` by keyword.

_BRAIN = (84, 104, 80, 1)  # A preprocessed scan at 2 mm.
_FIRST_STRIDE = 3  # The first layer sees every voxel, and takes most of the time even so.
_LAST_SIDE = 5
_MOMENTUM = 0.9  # With Keras's 0.99, the statistics for inference would lag a short training.


def rfnn_3d(num_outputs: int, input_shape: Sequence[int] = _BRAIN) -> keras.Model:
    """`volume_network` with structured convolutions of sigma 1 and order 2.

    >>> model = rfnn_3d(2)
    >>> model.input_shape, model.output_shape, model.count_params()
    ((None, 84, 104, 80, 1), (None, 2), 36850)
    """
    convolution = partial(StructuredConv3D, sigma=1, order=2, truncate=3)
    return volume_network(convolution, num_outputs, input_shape, name="rfnn_3d")


def cnn_3d(num_outputs: int, input_shape: Sequence[int] = _BRAIN) -> keras.Model:
    """`volume_network` with ordinary 3x3x3 convolutions.

    >>> cnn_3d(2).count_params()
    98050
    """
    convolution = partial(layers.Conv3D, kernel_size=3, padding="same", kernel_initializer="he_normal")
    return volume_network(convolution, num_outputs, input_shape, name="cnn_3d")


def volume_network(
    convolution: Convolution, num_outputs: int, input_shape: Sequence[int] = _BRAIN, name: str | None = None
) -> keras.Model:
    """A strided convolution, then stages that halve the grid and convolve, until it is five voxels long.

    So the last stage sees the whole volume, whatever its voxel size.

    Args:
        convolution: makes each convolution, with "same" padding.
        num_outputs: the number of classes, or 1 for regression.
        input_shape: `(X, Y, Z, C)`.
    """
    if len(input_shape) != 4 or None in input_shape:
        raise ValueError(f"input_shape must be (X, Y, Z, C), all known. Received: {input_shape}")
    volumes = keras.Input(tuple(input_shape), name="volumes")
    x = convolution(filters=16, strides=_FIRST_STRIDE, activation="relu", name="conv1")(volumes)
    number, is_last = 1, False
    while not is_last:
        # On a CPU, this blur costs a fraction of stock 3-D pooling or of a strided Conv3D.
        x = GaussianBasis3D(sigma=0.8, order=0, strides=2, truncate=2)(x)
        x = layers.BatchNormalization(momentum=_MOMENTUM)(x)
        number, is_last = number + 1, max(x.shape[1:4]) <= _LAST_SIDE
        x = convolution(filters=64 if is_last else 32, strides=1, activation="relu", name=f"conv{number}")(x)
    # Means over a whole brain differ little between people, so training would start slowly without this.
    x = layers.BatchNormalization(momentum=_MOMENTUM, epsilon=1e-5)(layers.GlobalAveragePooling3D()(x))
    x = layers.Dropout(0.3)(x)
    return keras.Model(volumes, layers.Dense(num_outputs, kernel_initializer="zeros")(x), name=name)
