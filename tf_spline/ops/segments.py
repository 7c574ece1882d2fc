"""Segment sums and gathers in stock ops that stay accurate over millions of rows, as do their gradients.

TensorFlow adds a segment's rows in order, in their own precision, so a million float32 values lose 1%. The
gradient of `tf.gather` is such a sum too. These accumulate in float64, except in the portable forms: LiteRT
has no float64 sums, so there a long segment is summed in blocks.
"""

import tensorflow as tf

from tf_spline.ops import mode
from tf_spline.ops.batch import graph_numbers
from tf_spline.ops.shapes import Size, sizes

_BLOCK_ROWS = 128  # A float32 sum of this many terms has a relative error of at most about 2e-6.
_SHIFT_PERIOD = 251  # a prime, so that it shares no factor with the usual periods of ids


def segment_sum(values: tf.Tensor, ids: tf.Tensor, count: Size) -> tf.Tensor:
    """`[count, ...]`: the sum of the rows of `values` with each id. `ids` is a vector in `[0, count)`."""
    if not mode.is_portable():
        sums = tf.math.unsorted_segment_sum(tf.cast(values, tf.float64), ids, count)
        return tf.cast(sums, values.dtype)
    blocks = Blocks(ids, count)
    return blocks.merge(tf.math.unsorted_segment_sum(values, blocks.ids, blocks.count))


def gather(table: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    """The rows of `table` at a vector of ids. The gradient is dense, and is summed as by `segment_sum`."""
    if not mode.is_portable():
        return tf.cast(_dense_gather(tf.cast(table, tf.float64), ids), table.dtype)
    blocks = Blocks(ids, sizes(table)[0])
    return _dense_gather(blocks.replicate(table), blocks.ids)


def rows_first(x: tf.Tensor) -> tf.Tensor:
    """Returns `[rows, channels]` or `[signals, rows, channels]` as `[rows, signals, channels]`."""
    if x.shape.rank not in (2, 3):
        raise ValueError(f"x must have shape [nodes, channels] or [signals, nodes, channels], got {x.shape}")
    return tf.expand_dims(x, 1) if x.shape.rank == 2 else tf.transpose(x, (1, 0, 2))


def laid_out_like(x: tf.Tensor, features: tf.Tensor) -> tf.Tensor:
    """Undoes `rows_first(x)`."""
    return tf.squeeze(features, 1) if x.shape.rank == 2 else tf.transpose(features, (1, 0, 2))


class SortedSegments:
    """`segment_sum` and `gather` for ascending ids, at nearly the cost of TensorFlow's own.

    Short runs of rows are summed in their own precision, and only those partial sums by `segment_sum`.
    """

    def __init__(self, ids: tf.Tensor, count: Size) -> None:
        rows = sizes(ids)[0]
        self._count, self._runs = count, count + rows // _BLOCK_ROWS
        self._run_of = ids + tf.range(rows) // _BLOCK_ROWS
        self._id_of = tf.maximum(tf.math.unsorted_segment_max(ids, self._run_of, self._runs), 0)

    def sum(self, values: tf.Tensor) -> tf.Tensor:
        of_runs = tf.math.unsorted_segment_sum(values, self._run_of, self._runs)
        return segment_sum(of_runs, self._id_of, self._count)

    def gather(self, table: tf.Tensor) -> tf.Tensor:
        return _dense_gather(gather(table, self._id_of), self._run_of)


class Blocks:
    """New ids that split each long segment into blocks of about `_BLOCK_ROWS` rows, without sorting.

    Short segments keep their ids, and the blocks are numbered after them. No size depends on the values of
    the ids, as XLA requires. A segment's blocks are merged in groups, which makes a tree of three levels.

    Attributes:
        ids: each row's new id.
        count: the number of new ids.
    """

    def __init__(self, ids: tf.Tensor, count: Size) -> None:
        ids, rows = tf.cast(ids, tf.int32), sizes(ids)[0]
        self._segments = tf.cast(count, tf.int32) if tf.is_tensor(count) else count
        self._blocks = rows // _BLOCK_ROWS
        self.count = self._segments + self._blocks

        per_segment = tf.math.unsorted_segment_sum(tf.ones_like(ids), ids, self._segments) // _BLOCK_ROWS
        first_block = tf.cumsum(per_segment, exclusive=True)
        # Rows go to their segment's blocks in turn. The shift spreads the rows of periodic ids too.
        turn, choices = tf.range(rows) + tf.range(rows) // _SHIFT_PERIOD, tf.gather(per_segment, ids)
        block = tf.gather(first_block, ids) + turn % tf.maximum(choices, 1)
        self.ids = tf.where(choices > 0, self._segments + block, ids)

        # Unused blocks stay empty, and count as the last segment's. A group is named by its first block.
        self._segment_of = tf.minimum(graph_numbers(per_segment, self._blocks), self._segments - 1)
        aligned = tf.range(self._blocks) // _BLOCK_ROWS * _BLOCK_ROWS
        self._group_of = tf.maximum(tf.gather(first_block, self._segment_of), aligned)

    def merge(self, sums: tf.Tensor) -> tf.Tensor:
        """From a sum for each new id to one for each segment."""
        of_groups = tf.math.unsorted_segment_sum(sums[self._segments :], self._group_of, self._blocks)
        of_long_segments = tf.math.unsorted_segment_sum(of_groups, self._segment_of, self._segments)
        return sums[: self._segments] + of_long_segments

    def replicate(self, table: tf.Tensor) -> tf.Tensor:
        """From a row for each segment to one for each new id. This is the adjoint of `merge`."""
        copies = _dense_gather(_dense_gather(table, self._segment_of), self._group_of)
        return _with_dense_gradient(tf.concat([table, copies], 0))


def _dense_gather(table: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    return tf.gather(_with_dense_gradient(table), ids)


def _with_dense_gradient(table: tf.Tensor) -> tf.Tensor:
    """The gradient of a reshape sums the `IndexedSlices` of a gather here, in this tensor's precision."""
    return tf.reshape(table, sizes(table))
