"""Builders of networks on preprocessed brain scans: a structured one, and a plain CNN as its baseline.

Each returns an uncompiled Functional model from `[B, X, Y, Z, C]` to `[B, num_outputs]`, logits or numbers.
The input's background is 0, and its white matter near 1.
The models hold only layers of Keras and `tf_spline`, so their files load wherever `tf_spline` is imported.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers

from keras_models.layout import channels_last
from tf_spline.layers import GaussianBasis3D, StructuredConv3D

Convolution = Callable[..., keras.Layer]  # It gets `filters`, `strides`, `activation` and `name` by keyword.

_DEFAULT_SHAPE = (84, 104, 80, 1)  # A preprocessed scan at 2 mm.
_LEVELS = 5  # Intensity bins, from cerebrospinal fluid (near 0.2) to white matter (1).
_MAPS = "tissue_maps"
_MAX_FINAL_SIDE = 7  # Downsampling stops when no axis is longer.
_SKIP_GAIN = 0.1  # The skip path has many correlated features, which would otherwise dominate learning.


def rfnn_3d(num_outputs: int, input_shape: Sequence[int] = _DEFAULT_SHAPE) -> keras.Model:
    """`volume_network` with structured convolutions of sigma 1 and order 2.

    >>> model = rfnn_3d(2)
    >>> model.input_shape, model.output_shape, model.count_params()
    ((None, 84, 104, 80, 1), (None, 2), 46660)
    """
    convolution = partial(StructuredConv3D, sigma=1, order=2, truncate=3)
    return volume_network(convolution, num_outputs, input_shape, name="rfnn_3d")


def cnn_3d(num_outputs: int, input_shape: Sequence[int] = _DEFAULT_SHAPE) -> keras.Model:
    """`volume_network` with ordinary 3x3x3 convolutions.

    >>> cnn_3d(2).count_params()
    65428
    """
    convolution = partial(layers.Conv3D, kernel_size=3, padding="same", kernel_initializer="he_normal")
    return volume_network(convolution, num_outputs, input_shape, name="cnn_3d")


@channels_last()
def volume_network(
    convolution: Convolution,
    num_outputs: int,
    input_shape: Sequence[int] = _DEFAULT_SHAPE,
    name: str | None = None,
) -> keras.Model:
    """Fixed tissue maps, a stack of downsampling convolutions, and a dense layer on both.

    | Stage | Output at 2 mm |
    | --- | --- |
    | Tissue maps: soft binning into five intensities, then a blur of stride 2 | 42 x 52 x 40 x 5 |
    | Convolution of stride 2, ReLU | 21 x 26 x 20 x 16 |
    | Gaussian blur of stride 2, batch normalisation, convolution, ReLU | 11 x 13 x 10 x 32 |
    | The same, repeated until no axis is longer than 7 | 6 x 7 x 5 x 16 |
    | Skip path: the tissue maps, blurred with stride 4 and standardised per voxel | 11 x 13 x 10 x 5 |
    | Dropout 0.2, and a dense layer on the last two rows | `num_outputs` |

    Binning comes first because a blur would mix fluid and white matter into the intensity of cortex. The skip
    path conveys the brain's size and shape, which small filters learn slowly. The dense layer has weights for
    each voxel, so the scans must be registered.

    Example:

    >>> convolution = partial(tf_spline.layers.StructuredConv3D, sigma=[1, 2], order=2)
    >>> volume_network(convolution, num_outputs=2, input_shape=(16, 16, 16, 1)).output_shape
    (None, 2)

    Args:
        convolution: makes each convolution, with "same" padding.
        num_outputs: the number of classes, or 1 for regression.
        input_shape: `(X, Y, Z, C)`. The default is `(84, 104, 80, 1)`, a preprocessed scan at 2 mm.
    """
    if len(input_shape) != 4 or None in input_shape:
        raise ValueError(f"input_shape must be (X, Y, Z, C), all known. Received: {input_shape}")
    volumes = keras.Input(tuple(input_shape), name="volumes")
    maps = _tissue_maps(volumes)
    x = convolution(filters=16, strides=2, activation="relu", name="conv1")(maps)
    number, is_last = 1, False
    while not is_last:
        # On a CPU, this blur costs a fraction of stock 3-D pooling, or of a strided Conv3D's input gradient.
        x = GaussianBasis3D(sigma=0.8, order=0, strides=2, truncate=2)(x)
        # With Keras's momentum of 0.99, the moving statistics would lag in a short training run.
        x = layers.BatchNormalization(momentum=0.9)(x)
        number, is_last = number + 1, max(x.shape[1:4]) <= _MAX_FINAL_SIDE
        x = convolution(filters=16 if is_last else 32, strides=1, activation="relu", name=f"conv{number}")(x)
    x = layers.Concatenate()([layers.Flatten()(x), _skip_path(maps, strides=2 ** (number - 1))])
    x = layers.Dropout(0.2)(x)
    return keras.Model(volumes, layers.Dense(num_outputs, kernel_initializer="zeros")(x), name=name)


def fixed_and_trained(network: keras.Model) -> tuple[keras.Model, keras.Model]:
    """Splits a `volume_network` after its fixed tissue maps, so that training can precompute them.

    >>> [part.output_shape for part in fixed_and_trained(rfnn_3d(2))]
    [(None, 42, 52, 40, 5), (None, 2)]
    """
    maps = network.get_layer(_MAPS).output
    return keras.Model(network.input, maps, name=_MAPS), keras.Model(maps, network.output)


def _tissue_maps(volumes: keras.KerasTensor) -> keras.KerasTensor:
    """Local soft histograms of `_LEVELS` intensities up to 1, at half the resolution.

    A voxel's weight in bin k is the triangle max(0, 1 - |_LEVELS * value - k|), computed as a second
    difference of ReLUs. Values above 1 go to the last bin.
    """
    each_channel, ramps = np.eye(volumes.shape[-1]), np.arange(_LEVELS + 1)
    slopes = np.kron(each_channel, np.full((1, len(ramps)), _LEVELS))
    x = _fixed_dense(volumes, [slopes, np.tile(-ramps, len(each_channel))], activation="relu")
    x = GaussianBasis3D(sigma=1, order=0, strides=2, truncate=2)(x)
    differences = np.kron(each_channel, np.diff(np.diff(np.eye(len(ramps))), append=0))
    return _fixed_dense(x, [differences], use_bias=False, name=_MAPS)


def _skip_path(maps: keras.KerasTensor, strides: int) -> keras.KerasTensor:
    """The maps, downsampled and standardised per voxel."""
    x = layers.Flatten()(GaussianBasis3D(sigma=0.375 * strides, order=0, strides=strides, truncate=2)(maps))
    x = layers.BatchNormalization(momentum=0.9, center=False, scale=False)(x)
    return layers.Rescaling(_SKIP_GAIN)(x)


def _fixed_dense(x: keras.KerasTensor, weights: list[np.ndarray], **options: Any) -> keras.KerasTensor:
    layer = layers.Dense(weights[0].shape[1], trainable=False, **options)
    out = layer(x)
    layer.set_weights(weights)
    return out
