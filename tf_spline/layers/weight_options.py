"""A weight's initializer, regularizer and constraint."""

from collections.abc import Sequence
from typing import Any

import keras


def fan_in_uniform() -> keras.Initializer:
    """Uniform within `1 / sqrt(fan_in)`, as in PyTorch Geometric."""
    return keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")


class WeightOptions:
    """The arguments `<name>_initializer`, `<name>_regularizer` and `<name>_constraint` of a layer."""

    def __init__(self, name: str, initializer: Any, regularizer: Any, constraint: Any) -> None:
        self.name = name
        self.initializer = keras.initializers.get(initializer)
        self.regularizer = keras.regularizers.get(regularizer)
        self.constraint = keras.constraints.get(constraint)

    def add_to(self, layer: keras.Layer, shape: Sequence[int | None], **overrides: Any) -> keras.Variable:
        # The ops take weights and give their gradients in full precision, also under a mixed policy.
        return layer.add_weight(shape=shape, autocast=False, **(vars(self) | overrides))

    def get_config(self) -> dict[str, Any]:
        return {
            f"{self.name}_initializer": keras.initializers.serialize(self.initializer),
            f"{self.name}_regularizer": keras.regularizers.serialize(self.regularizer),
            f"{self.name}_constraint": keras.constraints.serialize(self.constraint),
        }
