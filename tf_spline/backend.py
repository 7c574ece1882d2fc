"""Raises an ImportError on import unless Keras uses the TensorFlow backend."""

_OTHER_BACKENDS = ("jax", "torch", "openvino")


def _keras_backend() -> str:
    try:
        import keras
    except ModuleNotFoundError as error:  # Keras imports its backend at once.
        if error.name not in _OTHER_BACKENDS:
            raise
        return error.name
    return keras.backend.backend()


if (backend := _keras_backend()) != "tensorflow":
    raise ImportError(
        f"tf_spline needs Keras's TensorFlow backend, but the backend is {backend}. "
        "Set KERAS_BACKEND=tensorflow in the environment before Keras is imported."
    )
