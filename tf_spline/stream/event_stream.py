"""`EventStream`, which joins the incremental body, the read-outs and the head."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_spline.data.events import event_rows
from tf_spline.ops import arguments
from tf_spline.stream.body import Body
from tf_spline.stream.program import Program, substitute
from tf_spline.stream.readout import Readout


class EventStream:
    """Gives a model's output on all events so far, while computing only what each new packet changes.

    The model takes `events` and `node_counts`. Up to a `GridPool` or a `GlobalGraphPool`, it may have
    `EventGraph`, `SplineConv`, and Keras's layers and operations that treat each event alone, such as
    `Dense`, activations, `BatchNormalization`, `Add` and `Concatenate`. After the pooling, any layer will do.

    Only the events that an edge can still reach are kept, and those within `window`. A stream is for one
    thread. After the model's weights change, call `reset`.

    Example:

    >>> inputs = tf_spline.data.graph_inputs(tf_spline.Graph(events=[(0, 0, 0, 1)]))
    >>> events, counts = inputs["events"], inputs["node_counts"]
    >>> edges, pseudo = tf_spline.layers.EventGraph(3, 16, scale=[1, 1, 1e-3])([events, counts])
    >>> x = tf_spline.layers.SplineConv(8, 2)([keras.ops.cast(events[:, 3:], "float32"), edges, pseudo])
    >>> model = tf_spline.GraphModel(inputs, tf_spline.layers.GlobalGraphPool()([x, counts]))
    >>> stream = tf_spline.EventStream(model)
    >>> stream.push((3, 4, 1000, 1)).shape
    (1, 8)
    >>> batch = model.predict(tf_spline.Graph(events=[(3, 4, 1000, 1), (4, 4, 1500, 0)]))
    >>> np.allclose(stream.push((4, 4, 1500, 0)), batch, atol=1e-6)
    True

    Args:
        model: a Functional model, such as `splinecnn.event_classifier` builds.
        window: in the unit of `t`, usually microseconds. An event that is older than the latest by more than
            this leaves the pooling, though not the features of later events that it has shaped.

    Raises:
        ValueError: if the model has any other layer before its pooling. The message names it.
    """

    def __init__(self, model: keras.Model, window: float | None = None) -> None:
        self._window = None if window is None else math.floor(arguments.positive_number("window", window))
        self._program = Program(model)
        self._body = Body(self._program)
        pools = [(step.operation, tensor.shape[1:]) for step, tensor in self._program.readouts]
        self._readouts = [
            Readout(pool.reduction, shape, pool.full_dtype, window is not None) for pool, shape in pools
        ]
        pooled = [tf.TensorSpec((1, *shape), pool.full_dtype) for pool, shape in pools]
        self._head = tf.function(self._run_head, autograph=False).get_concrete_function(*pooled)
        self._latest: int | None = None

    def push(self, events: Any) -> Any:
        """Adds events, and returns the model's output for a batch of one recording, as NumPy arrays.

        Args:
            events: one event or a packet, which may be empty: a structured array as from
                `tf_spline.io.read_events` or tonic, or rows `(x, y, t, p)`. Times must not decrease.

        Raises:
            ValueError: if an event is invalid or out of order. The stream then stays as it was.
        """
        rows = self._checked_rows(events)
        if len(rows):
            try:
                pooled = self._body(rows)
            except tf.errors.InvalidArgumentError as error:
                raise ValueError(f"The model rejects these events: {error.message}") from None
            times = rows[:, 2].astype(np.int64)
            for readout, (cells, x) in zip(self._readouts, pooled, strict=True):
                readout.add(times, cells, x)
                if self._window is not None:
                    readout.expire(int(times[-1]) - self._window)
            self._latest = int(times[-1])
        outputs = self._head(*(tf.constant(readout.result()) for readout in self._readouts))
        return tf.nest.map_structure(lambda output: output.numpy(), outputs)

    def reset(self) -> None:
        """Forgets all events, so that the next may have any time."""
        self._body.reset()
        for readout in self._readouts:
            readout.reset()
        self._latest = None

    def _checked_rows(self, events: Any) -> np.ndarray:
        """The events as the model's input."""
        rows, spec = event_rows(events), self._program.events_spec
        if len(rows) == 0:
            return rows
        if rows.shape[1] < spec.shape[1]:
            raise ValueError(
                f"The model needs events with {spec.shape[1]} columns. Received shape {rows.shape}."
            )
        times = rows[:, 2]
        before = np.concatenate([times[:1] if self._latest is None else [self._latest], times[:-1]])
        if (is_early := times < before).any():
            row = is_early.argmax()
            raise ValueError(
                f"Events are out of order: event {row} of this packet has t = {times[row]}, after "
                f"t = {before[row]}. Sort them by time, or call reset() before a new recording."
            )
        rows = rows[:, : spec.shape[1]]
        converted = rows.astype(spec.dtype, copy=False)
        if converted is not rows and not np.array_equal(converted.astype(np.int64), rows):
            raise ValueError(
                f"These events do not fit the model's input of type {spec.dtype}. Make it int64."
            )
        return converted

    def _run_head(self, *pooled: tf.Tensor) -> Any:
        tensors = {
            step.outputs[0]: tf.cast(tensor, step.operation.compute_dtype)
            for (step, _), tensor in zip(self._program.readouts, pooled, strict=True)
        }
        for step in self._program.head:
            tensors.update(zip(step.outputs, tf.nest.flatten(step.run(tensors)), strict=True))
        return substitute(self._program.outputs, tensors)
