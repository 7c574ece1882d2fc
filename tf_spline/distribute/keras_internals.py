"""Every private name of Keras that distributed training needs. Each was last checked against Keras 3.16."""

from typing import Any, NamedTuple

import keras


class CompiledLoss(NamedTuple):
    """A loss as `compile` resolved it."""

    path: tuple  # Of its output, among nested outputs. Empty for a model's only output.
    loss: keras.Loss
    weight: float | None


def compiled_losses(model: keras.Model) -> list[CompiledLoss]:
    """The losses of a model that `build_for_batch` has built."""
    entries = _private(_private(model, "_compile_loss"), "_flat_losses")
    return [
        CompiledLoss(_private(each, "path"), _private(each, "loss"), _private(each, "loss_weights"))
        for each in entries
    ]


def build_for_batch(model: keras.Model, batch_spec: tuple) -> None:
    """Builds the model, its loss, its metrics and its optimizer, without running a step."""
    _private(model, "_symbolic_build")(data_batch=batch_spec)


def all_layers(model: keras.Model) -> list[keras.Layer]:
    """The model and its layers, recursively. `model.layers` leaves out those inside a custom layer."""
    return _private(model, "_flatten_layers")()


def restored_epoch(model: keras.Model) -> int | None:
    """The number of finished epochs that `BackupAndRestore` has found, if any."""
    return _private(model, "_initial_epoch")


def _private(owner: object, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        raise RuntimeError(
            f"tf_spline.distribute needs the private attribute `{name}` of Keras, which Keras "
            f'{keras.__version__} does not have. Upgrade tf-spline, or run: pip install "keras==3.16.*"'
        ) from None
