"""Every private name of Keras that this package uses. Each was last checked against Keras 3.16."""

from typing import Any, NamedTuple

import keras


class CompiledLoss(NamedTuple):
    """One output's loss, as `compile` resolved it."""

    path: tuple  # Of the output, among nested outputs. Empty for a model's only output.
    loss: keras.Loss
    weight: float | None
    name: str


def loss_container(model: keras.Model) -> Any:
    """The model's `CompileLoss`, or None if it has no compiled loss."""
    return _private(model, "_compile_loss") if model.compiled else None


def flat_losses(container: Any) -> list[CompiledLoss]:
    """The losses in a built `CompileLoss`."""
    fields = "path", "loss", "loss_weights", "name"
    return [
        CompiledLoss(*(_private(each, field) for field in fields))
        for each in _private(container, "_flat_losses")
    ]


def metrics_container(model: keras.Model) -> Any:
    """The model's `CompileMetrics`, or None if it has no compiled metrics."""
    return _private(model, "_compile_metrics") if model.compiled else None


def flat_metrics(container: Any) -> tuple[list, list]:
    """The unweighted and the weighted metrics in a built `CompileMetrics`, each with an entry per output."""
    return _private(container, "_flat_metrics"), _private(container, "_flat_weighted_metrics")


def flatten_like_metrics(container: Any, structure: Any) -> list:
    """Flattens labels, outputs or sample weights into the order of `flat_metrics`."""
    return _private(container, "_flatten_y")(structure)


def reduce_penalty(model: keras.Model, penalty: Any) -> Any:
    """Reduces one of `model.losses` to a scalar, scaled for the current distribution strategy."""
    return _private(model, "_aggregate_additional_loss")(penalty)


def build_for_batch(model: keras.Model, batch_spec: tuple) -> None:
    """Builds the model, its loss, its metrics and its optimizer, without running a step."""
    _private(model, "_symbolic_build")(data_batch=batch_spec)


def all_layers(model: keras.Model) -> list[keras.Layer]:
    """The model and its layers, recursively. `model.layers` leaves out those inside a custom layer."""
    return _private(model, "_flatten_layers")()


def restored_epoch(model: keras.Model) -> int | None:
    """The number of finished epochs that `BackupAndRestore` has found, if any."""
    return _private(model, "_initial_epoch")


def calls(model: keras.Function) -> list[Any]:
    """The `Node` of each call of a layer or an operation in a Functional model, in topological order."""
    by_depth = sorted(_private(model, "_nodes_by_depth").items(), reverse=True)
    return [node for _, nodes in by_depth for node in nodes if not node.is_input]


def producer(tensor: keras.KerasTensor) -> keras.Operation:
    """The layer or the operation whose output this is."""
    return _private(tensor, "_keras_history").operation


def as_functional(model: keras.Sequential) -> keras.Function | None:
    """The Functional model that a built `Sequential` runs, if it has one."""
    return _private(model, "_functional")


def _private(owner: object, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        raise RuntimeError(
            f"tf_spline needs the private attribute `{name}` of Keras, which Keras "
            f'{keras.__version__} does not have. Upgrade tf-spline, or run: pip install "keras==3.16.*"'
        ) from None
