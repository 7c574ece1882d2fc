"""Whether an op runs as its native kernel, or as its portable form in stock TensorFlow ops."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import tensorflow as tf

_requested = ContextVar("portable forms are requested", default=False)


@contextlib.contextmanager
def portable_forms(enabled: bool = True) -> Iterator[None]:
    """Ops that this thread calls or traces within the block take their portable forms."""
    token = _requested.set(enabled)
    try:
        yield
    finally:
        _requested.reset(token)


def in_xla() -> bool:
    """Whether a function is being traced for XLA, which has no kernels for the native ops."""
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


def is_portable() -> bool:
    return _requested.get() or in_xla()
