"""Builders of the networks in "Structured Receptive Fields in CNNs" (Jacobsen et al., CVPR 2016).

Each returns an uncompiled Functional model from images, `[B, H, W, C]` with values from 0 to 1, to logits.
The models hold only layers of Keras and `tf_spline`, so their files load wherever `tf_spline` is imported.
"""

import math
from collections.abc import Sequence

import keras
from keras import layers

from keras_models.layout import channels_last
from tf_spline.layers import LocalResponseNormalization, StructuredConv2D

_NIN_WIDTHS = ((128,), (128, 128), (384, 384), (512, 512), (1024, 1024))  # Each stage's 1x1 convolutions.


@channels_last()
def rfnn() -> keras.Model:
    """The paper's network for MNIST: three structured convolutions and a dense layer.

    >>> model = rfnn()
    >>> model.input_shape, model.output_shape, model.count_params()
    ((None, 28, 28, 1), (None, 10), 81152)
    """
    convolutions = [
        StructuredConv2D(
            64,
            sigma,
            order,
            padding=padding,
            truncate=3,
            use_bias=False,
            kernel_initializer=keras.initializers.RandomUniform(-1, 1),
            name=f"conv{number}",
        )
        for number, sigma, order, padding in ((1, 1.5, 3, "same"), (2, 1, 2, "full"), (3, 1, 2, "full"))
    ]
    return _digit_network(convolutions, "rfnn")


@channels_last()
def cnn_b() -> keras.Model:
    """The paper's control, CNN-B: `rfnn` with ordinary filters of the same supports.

    >>> cnn_b().count_params()
    440512
    """
    # A transposed convolution of stride 1 is a "full" one that spends no products on the padding.
    convolutions = [
        kind(64, size, padding=padding, use_bias=False, kernel_initializer=_small(), name=f"conv{number}")
        for number, kind, size, padding in (
            (1, layers.Conv2D, 11, "same"),
            (2, layers.Conv2DTranspose, 7, "valid"),
            (3, layers.Conv2DTranspose, 7, "valid"),
        )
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
    """RFNiN: Network-in-Network, with a Gaussian basis in the place of each spatial convolution.

    >>> rfnin(5, (64, 64, 3), order=4, width=0.125).get_layer("stage2").kernel.shape
    TensorShape([15, 16, 16])

    Args:
        num_classes: the width of the output, `[B, num_classes]`.
        input_shape: `(H, W, C)`. The sizes may be `None`, and need be no multiple of anything.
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
            # With Keras's momentum of 0.99, the statistics for inference would lag a short training.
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
        # The paper rectifies before it pools. The result is the same, and this is a quarter of the work.
        x = layers.ReLU()(layers.MaxPooling2D(3, strides=2)(convolution(x)))
        x = LocalResponseNormalization(radius=4, bias=2, alpha=1e-4, beta=0.75)(x)
        x = layers.Dropout(dropout)(x)
    logits = layers.Dense(10, use_bias=False, kernel_initializer=_small(), name="logits")(layers.Flatten()(x))
    return keras.Model(images, logits, name=name)


def _small() -> keras.Initializer:
    return keras.initializers.RandomNormal(stddev=0.01)
