"""Runs the layers before the read-outs on new events alone.

Edges come only from the past, so a new event changes no earlier one. The inputs of each `EventGraph` and
`SplineConv` are kept in ring buffers for as long as an edge can reach them, and the convolutions are
bipartite: from the events that the new edges start at, to the new events.
"""

import math

import numpy as np
import tensorflow as tf

from tf_spline.layers import EventGraph, GridPool, SplineConv
from tf_spline.stream.program import Program, Step, Value

_MIN_CAPACITY = 4096


class Body:
    """The state is the `_history` rows from `_start` on. A call writes only after them, until it succeeds."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._buffers: dict[Value, tf.Variable] = {}
        self._start = self._history = self._capacity = 0
        events = tf.TensorSpec((None, program.events_spec.shape[1]), program.events_spec.dtype)
        trace = tf.function(self._run, autograph=False)
        self._function = trace.get_concrete_function(events, tf.TensorSpec([3], tf.int32))

    def __call__(self, events: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Adds at least one event. Returns each read-out's cells `[n]` and features `[n, C]` for them."""
        count = self._history + len(events)
        if count > self._capacity or self._capacity > max(_MIN_CAPACITY, 64 * count):
            self._resize(max(_MIN_CAPACITY, 2 * count))
        ring = np.array([self._start, self._history, self._capacity], np.int32)
        pooled, expired = self._function(tf.constant(events), tf.constant(ring))
        expired = int(expired.numpy())
        self._start, self._history = (self._start + expired) % self._capacity, count - expired
        return [(cells.numpy(), x.numpy()) for cells, x in pooled]

    def reset(self) -> None:
        self._history = 0

    def _resize(self, capacity: int) -> None:
        slots = (self._start + np.arange(self._history)) % max(self._capacity, 1)
        padding = [(0, capacity - self._history), (0, 0)]
        resized = [tf.pad(tf.gather(buffer, slots), padding) for buffer in self._buffers.values()]
        for buffer, rows in zip(self._buffers.values(), resized, strict=True):
            buffer.assign(rows)
        self._start, self._capacity = 0, capacity

    def _run(self, events: tf.Tensor, ring: tf.Tensor) -> tuple[list, tf.Tensor]:
        run = _Run(self._buffers, ring, self._program.events, events)
        for step in self._program.body:
            run.step(step)
        return [run.readout(step) for step, _ in self._program.readouts], run.expired


class _Run:
    """The tensors of one packet. Ids count from the oldest event of the history.

    Attributes:
        expired: how many of the events no later edge can reach.
    """

    def __init__(
        self, buffers: dict[Value, tf.Variable], ring: tf.Tensor, value: Value, events: tf.Tensor
    ) -> None:
        self._buffers, self._tensors = buffers, {value: events}
        self._start, self._history, self._capacity = tf.unstack(ring)
        self._count = self.expired = self._history + tf.shape(events)[0]
        self._sources: dict[Value, tf.Tensor] = {}  # For each list of edges, the id of each of its sources.

    def step(self, step: Step) -> None:
        run = {EventGraph: self._connect, SplineConv: self._convolve}.get(type(step.operation))
        outputs = run(step) if run else step.run(self._tensors)
        self._tensors.update(zip(step.outputs, tf.nest.flatten(outputs), strict=True))

    def readout(self, step: Step) -> tuple[tf.Tensor, tf.Tensor]:
        pool, x = step.operation, self._tensors[step.inputs[0]]
        is_grid = isinstance(pool, GridPool)
        cells = pool.cells(self._tensors[step.inputs[1]]) if is_grid else tf.zeros(tf.shape(x)[:1], tf.int32)
        return cells, tf.cast(x, pool.full_dtype)

    def _connect(self, step: Step) -> tuple[tf.Tensor, tf.Tensor]:
        """The edges' sources are renumbered, so that a convolution reads only the rows that it uses."""
        layer, events = step.operation, self._gather(step.inputs[0], tf.range(self._count))
        edges, pseudo = layer.connect(events, self._count[None], self._history)
        self._sources[step.outputs[0]], sources = tf.unique(edges[:, 0])

        times = tf.cast(events[:, 2], tf.int64)
        reach = min(math.ceil(1.001 * layer.radius / layer.scale[2]), tf.int64.max)  # Ample for any rounding.
        self.expired = tf.minimum(self.expired, tf.reduce_sum(tf.cast(times[-1] - times > reach, tf.int32)))
        return tf.stack([sources, edges[:, 1]], axis=1), pseudo

    def _convolve(self, step: Step) -> tf.Tensor:
        x, edges, pseudo, x_target = (*step.inputs, step.inputs[0])[:4]
        others = [self._tensors[value] for value in (edges, pseudo, x_target)]
        return step.operation([self._gather(x, self._sources[edges]), *others])

    def _gather(self, value: Value, ids: tf.Tensor) -> tf.Tensor:
        """Appends the new rows of a tensor to its buffer, and returns those of any events."""
        rows = self._tensors[value]
        if value not in self._buffers:
            with tf.init_scope():
                empty = tf.zeros((0, rows.shape[1]), rows.dtype)
                self._buffers[value] = tf.Variable(empty, trainable=False, shape=rows.shape)
        new_slots = self._slots(tf.range(self._history, self._count))
        self._buffers[value].scatter_update(tf.IndexedSlices(rows, new_slots))
        return tf.gather(self._buffers[value], self._slots(ids))

    def _slots(self, ids: tf.Tensor) -> tf.Tensor:
        return (self._start + ids) % self._capacity
