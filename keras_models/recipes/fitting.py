"""What the recipes' `train` functions share: the training skeleton, optimizers and scores."""

from collections.abc import Callable
from typing import Any, TypeAlias

import keras
import tensorflow as tf

from keras_models.recipes.recipe import Result
from keras_models.recipes.settings import TrainingSettings
from keras_models.recipes.trainer import Trainer

# With 1, Python compares each batch's shapes with up to 1,024 earlier ones, which takes longer than the step.
GRAPH_STEPS_PER_CALL = 16

Schedule: TypeAlias = keras.optimizers.schedules.LearningRateSchedule


def compile_classifier(model: keras.Model, optimizer: keras.Optimizer | None = None, **options: Any) -> None:
    """Compiles a model that returns logits, for integer labels with or without masks."""
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, metrics=["accuracy"], **options)


def compile_graph_classifier(model: keras.Model, optimizer: keras.Optimizer) -> None:
    """`compile_classifier` for short steps on batches of varying shape."""
    compile_classifier(model, optimizer, steps_per_execution=GRAPH_STEPS_PER_CALL)


def train(
    network: Callable[[], keras.Model],
    optimizer: Callable[[int], keras.Optimizer],
    batches: tf.data.Dataset,
    settings: TrainingSettings,
    trainer: Trainer | None = None,
    *,
    steps_per_epoch: int | None = None,
    compile: Callable[[keras.Model, keras.Optimizer], None] = compile_classifier,
    test: tf.data.Dataset | None = None,
    **options: Any,
) -> Result:
    """Builds, compiles, trains and scores a model. Its metrics hold the settings and the history.

    Args:
        network: returns a new model.
        optimizer: returns a new optimizer for a training of that many steps.
        batches: an epoch's batches, or with `steps_per_epoch` endless ones.
        test: batches to score at the end, as `test_loss` and `test_accuracy`.
        options: for `Trainer.fit`, such as `validation_data`.
    """
    steps = settings.epochs * (steps_per_epoch or len(batches))

    def build() -> keras.Model:
        model = network()
        compile(model, optimizer(steps))
        return model

    model, history = (trainer or Trainer()).fit(build, batches, settings.epochs, steps_per_epoch, **options)
    recipe = {"name" if name == "recipe" else name: value for name, value in settings.record().items()}
    scores = {} if test is None else score(model, test)
    return Result(model, scores | {"recipe": recipe, "history": history})


def score(model: keras.Model, batches: tf.data.Dataset, side: str = "test") -> dict[str, float]:
    """Returns the loss and the metrics under names such as `test_accuracy`. By default, of a classifier."""
    if not model.compiled:
        compile_classifier(model)
    scores = model.evaluate(batches, verbose=0, return_dict=True)
    return {f"{side}_{name}": float(value) for name, value in scores.items()}


def adam(learning_rate: float | Schedule) -> keras.optimizers.Adam:
    """Adam with the epsilon of PyTorch, in which the papers' rates were chosen."""
    return keras.optimizers.Adam(learning_rate, epsilon=1e-8)


def cosine(rate: float, steps: int) -> Schedule:
    """Cosine decay from `rate` to 0 at the last of `steps`."""
    return keras.optimizers.schedules.CosineDecay(rate, steps)


def warmup_cosine(peak: float, steps: int, warmup_steps: int) -> Schedule:
    """Linear warm-up from 0 to `peak`, then cosine decay to 0 at the last of `steps`."""
    return keras.optimizers.schedules.CosineDecay(
        0.0, steps - warmup_steps, warmup_target=peak, warmup_steps=warmup_steps
    )


def step_decay(rate: float, step: int) -> Schedule:
    """`rate` up to `step`, and a tenth of it afterwards."""
    return keras.optimizers.schedules.PiecewiseConstantDecay([step], [rate, rate / 10])
