"""Runs the steps of one data set, an epoch at a time."""

import concurrent.futures
from collections.abc import Callable

import keras
import tensorflow as tf

from tf_spline.distribute import shards, workers
from tf_spline.distribute.step import step

Logs = dict[str, tf.Tensor]


class Batches:
    """The batches of `data`, and the function that trains or tests `model` on the next few."""

    def __init__(self, model: keras.Model, data: tf.data.Dataset, steps: int | None, training: bool) -> None:
        self._model, self._steps, self._training = model, steps, training
        self._data = shards.sharded(data, model.distribute_strategy)
        self._size = max(int(data.cardinality()), 0) or None
        self._iterator, self._seen = None, 0
        self.per_epoch = steps or self._size
        signature = tf.data.IteratorSpec(self._data.element_spec), *[tf.TensorSpec([], tf.int32)] * 2
        # A new thread is outside the strategy's scope, even if the caller is inside.
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            trace = tf.function(self._run_steps, autograph=False).get_concrete_function
            self._run = thread.submit(trace, *signature).result()

    def epoch(
        self, before: Callable[[int], None], after: Callable[[int, Logs], None], stops: Callable[[], bool]
    ) -> Logs:
        """Returns the epoch's metrics. `before` and `after` surround each `steps_per_execution` steps."""
        if self._iterator is None or not (self._steps and self._training):
            self._restart()
        done, per_call = 0, self._model.steps_per_execution
        while done != self.per_epoch:
            before(done)
            wanted = min(per_call, self.per_epoch - done) if self.per_epoch else per_call
            ran, agreed, logs = self._run(self._iterator, tf.constant(done), tf.constant(wanted))
            done += (count := int(ran.numpy()))
            if not agreed.numpy():
                raise ValueError(
                    f"The workers read different data in step {done + 1} of an epoch. Each must read all "
                    "batches in the same order: give every shuffle and augmentation a seed, as "
                    "`keras.utils.set_random_seed` does, and do not shard the data."
                )
            if count:
                after(done - 1, logs)
            if stops():
                return logs
            if count < wanted:
                break
        if done < (self._steps or 1):
            raise ValueError(
                f"The data ran out after {done} steps of an epoch that needs {self._steps or 1}."
            )
        self._seen += done
        if self._seen == self._size:
            self._restart()  # `model.fit` makes an extra iterator here too, so both see the same shuffles.
        return logs

    def _restart(self) -> None:
        self._iterator, self._seen = iter(self._data), 0

    def _run_steps(
        self, iterator: tf.data.Iterator, done: tf.Tensor, wanted: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, Logs]:
        """Returns how many steps ran, whether the workers agreed on their batches, and the metrics so far."""
        strategy = self._model.distribute_strategy
        # With several workers, an eager reset takes longer than a small step.
        tf.cond(done == 0, self._model.reset_metrics, lambda: None)

        def next_step(count: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            batch, agreed = iterator.get_next_as_optional(), tf.constant(True)
            if workers.has_several_workers(strategy):
                own = tf.cond(
                    batch.has_value(), lambda: batch.get_value().fingerprint, lambda: tf.zeros([], tf.int64)
                )
                agreed = workers.total(strategy, own) == own * strategy.num_replicas_in_sync
            proceeds = batch.has_value() & agreed

            def run() -> tf.Tensor:
                step(self._model, batch.get_value(), self._training)
                return count + 1

            return tf.cond(proceeds, run, lambda: count), agreed, proceeds

        count, agreed, _ = tf.while_loop(
            lambda count, _, proceeds: proceeds & (count < wanted),
            next_step,
            (0, True, True),
            parallel_iterations=1,
        )
        with strategy.scope():
            return count, agreed, self._model.get_metrics_result()
