"""The layout of the shipped image and volume models, which is the same under any Keras setting."""

import contextlib
from collections.abc import Iterator

import keras


@contextlib.contextmanager
def channels_last() -> Iterator[None]:
    """Around a builder. Layers read Keras's `image_data_format` when they are made, and then keep it."""
    users_format = keras.config.image_data_format()
    keras.config.set_image_data_format("channels_last")
    try:
        yield
    finally:
        keras.config.set_image_data_format(users_format)
