"""The base of all our layers."""

from typing import Any

import keras

Shape = tuple[int | None, ...]


class FullPrecisionLayer(keras.layers.Layer):
    """A layer that computes in float32 or float64 under any policy, and outside XLA."""

    def __init__(self, **kwargs: Any) -> None:
        # Half precision would merge nearby positions and overflow sums, so each layer casts for itself.
        super().__init__(**(kwargs | {"autocast": False}))
        # XLA has no kernels for the native ops, would compile anew for every graph size, and drops checks.
        self.supports_jit = False

    @property
    def full_dtype(self) -> str:
        """The type for coordinates and sums: float32, or float64 if the layer's policy is."""
        return "float64" if self.compute_dtype == "float64" else "float32"
