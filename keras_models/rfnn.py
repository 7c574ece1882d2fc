"""Builders of the networks in "Structured Receptive Fields in CNNs" (Jacobsen et al., CVPR 2016).

Each returns an uncompiled Functional model from images, `[B, H, W, C]` with values from 0 to 1, to logits.
The models hold only layers of Keras and `tf_spline`, so their files load wherever `tf_spline` is imported.
"""

import math
from collections.abc import Sequence
from functools import partial

import keras
from keras import layers

from keras_models.layout import channels_last
from tf_spline.layers import LocalResponseNormalization, StructuredConv2D

_NIN_WIDTHS = ((128,), (128, 128), (384, 384), (512, 512), (1024, 1024))  # Each stage's 1x1 convolutions.


@channels_last()
def rfnn() -> keras.Model:
    """The paper's network for MNIST: three structured convolutions and a dense layer.

    Each block is a convolution of 64 filters, ReLU, 3x3 max pooling of stride 2, local response normalisation
    over 9 channels, and dropout (0.2, 0.2, 0.7). The first has sigma 1.5, order 3 and "same" padding, and the
    others sigma 1, order 2 and "full" padding. There are no biases. Structured weights start uniform in
    [-1, 1], and the others normal with standard deviation 0.01.

    >>> model = rfnn()
    >>> model.input_shape, model.output_shape, model.count_params()
    ((None, 28, 28, 1), (None, 10), 81152)
    """
    convolution = partial(StructuredConv2D, 64, truncate=3, use_bias=False)
    uniform = partial(keras.initializers.RandomUniform, -1, 1)
    convolutions = [
        convolution(sigma, order, padding=padding, kernel_initializer=uniform(), name=f"conv{number}")
        for number, sigma, order, padding in ((1, 1.5, 3, "same"), (2, 1, 2, "full"), (3, 1, 2, "full"))
    ]
    return _digit_network(convolutions, "rfnn")


@channels_last()
def cnn_b() -> keras.Model:
    """The paper's baseline, CNN-B: `rfnn` with ordinary filters of the same supports, 11x11 and 7x7.

    >>> cnn_b().count_params()
    440512
    """
    # A transposed convolution of stride 1 equals "full" padding, without multiplying the zeros.
    same, full = partial(layers.Conv2D, 64, 11, padding="same"), partial(layers.Conv2DTranspose, 64, 7)
    convolutions = [
        kind(use_bias=False, kernel_initializer=_small_normal(), name=f"conv{number}")
        for number, kind in enumerate((same, full, full), start=1)
    ]
    return _digit_network(convolutions, "cnn_b")


@channels_last()
def rfnin(
    num_classes: int,
    input_shape: Sequence[int | None] = (224, 224, 3),
    order: int = 3,
    sigma: Sequence[float] = (1,),
    width: float = 1.0,
) -> keras.Model:
    """RFNiN: Network-in-Network, with a Gaussian basis in place of each spatial convolution.

    Five stages each start with a structured convolution, and have 128; 128, 128; 384, 384; 512, 512; and
    1,024, 1,024 channels. The first two have stride 2. Max pooling and batch normalisation follow stages 2 to
    4, and the last has dropout 0.5. Unlike the authors' Caffe model, it pads every layer, so that small
    images fit; applies ReLU before the dropout; and applies none to the logits.

    >>> rfnin(5, (64, 64, 3), order=4, width=0.125).get_layer("stage2").kernel.shape
    TensorShape([15, 16, 16])

    Args:
        num_classes: the width of the output, `[B, num_classes]`.
        input_shape: `(H, W, C)`. Any sizes will do, and they may be `None`.
        order: the basis's highest order. The paper has 3 and 4.
        sigma: the scales of the first stage. Each later stage drops the last, down to one.
        width: multiplies the channels of every layer.
    """
    if not 0 < width < math.inf:
        raise ValueError(f"width must be positive and finite. Received: {width}")
    images = keras.Input(tuple(input_shape), name="images")
    x = layers.Rescaling(2, offset=-1)(images)
    for number, widths in enumerate(_NIN_WIDTHS, start=1):
        first, *others = (math.ceil(width * each) for each in widths)
        # The structured convolution is the basis and the stage's first 1x1 convolution in one.
        x = StructuredConv2D(
            first,
            sigma[: max(len(sigma) + 1 - number, 1)],
            order,
            strides=2 if number <= 2 else 1,
            smooth_every_scale=False,
            activation="relu",
            name=f"stage{number}",
        )(x)
        if number == 5:
            x = layers.Dropout(0.5)(x)
        for channels in others:
            x = layers.Dense(channels, activation="relu", kernel_initializer="he_normal")(x)
        if 2 <= number <= 4:
            # With Keras's momentum of 0.99, the moving statistics would lag in a short training run.
            x = layers.BatchNormalization(momentum=0.9)(layers.MaxPooling2D(3, 2, padding="same")(x))
    logits = layers.Dense(num_classes, name="logits")(layers.GlobalAveragePooling2D()(x))
    return keras.Model(images, logits, name="rfnin" if len(sigma) == 1 else "rfnin_scale")


def rfnin_scale(
    num_classes: int, input_shape: Sequence[int | None] = (224, 224, 3), order: int = 3, width: float = 1.0
) -> keras.Model:
    """RFNiN-Scale: `rfnin`, whose arguments it takes, with the scales 1, 2, 4 and 8.

    >>> model = rfnin_scale(5, (64, 64, 3), width=0.125)
    >>> [len(model.get_layer(f"stage{number}").sigma) for number in range(1, 6)]
    [4, 3, 2, 1, 1]
    """
    return rfnin(num_classes, input_shape, order, (1, 2, 4, 8), width)


def _digit_network(convolutions: Sequence[keras.Layer], name: str) -> keras.Model:
    x = images = keras.Input((28, 28, 1), name="images")
    for convolution, dropout in zip(convolutions, (0.2, 0.2, 0.7), strict=True):
        # ReLU is monotonic, so it commutes with max pooling, after which it is a quarter of the work.
        x = layers.ReLU()(layers.MaxPooling2D(3, strides=2)(convolution(x)))
        x = LocalResponseNormalization(radius=4, bias=2, alpha=1e-4, beta=0.75)(x)
        x = layers.Dropout(dropout)(x)
    logits = layers.Dense(10, use_bias=False, kernel_initializer=_small_normal(), name="logits")
    return keras.Model(images, logits(layers.Flatten()(x)), name=name)


def _small_normal() -> keras.Initializer:
    return keras.initializers.RandomNormal(stddev=0.01)
