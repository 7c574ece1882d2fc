"""Registers the gradients of the graph ops. All but one use stock ops, so they are differentiable."""

import tensorflow as tf

from tf_spline.ops import segments
from tf_spline.ops.derivatives import Gradients
from tf_spline.ops.library import native
from tf_spline.ops.portable.segments import at_winners
from tf_spline.ops.segments import laid_out_like, rows_first


@tf.RegisterGradient("TfSplineEdgeOffsets")
def _offsets_gradient(op: tf.Operation, gradient: tf.Tensor, scales_grad: tf.Tensor, _: None) -> Gradients:
    (positions, edges, _counts), (offsets, scales, groups) = op.inputs, op.outputs
    gradient = tf.convert_to_tensor(gradient)
    if op.get_attr("scope") != b"unscaled":
        # The components that determine a scale are 1 or -1 after scaling. They share its gradient equally.
        extremes = tf.stop_gradient(tf.where(tf.abs(offsets) == 1, offsets, 0.0))
        ties = _sum_by(tf.reduce_sum(extremes**2, axis=1), groups)
        # Only this function uses `scales`, so they get a gradient when it is differentiated in turn.
        through_scale = _sum_by(tf.reduce_sum(gradient * offsets, axis=1) - scales * scales_grad, groups)
        shares = extremes * tf.math.divide_no_nan(through_scale, ties)[:, None]
        gradient = (gradient - shares) / scales[:, None]
    # A node's sums as a source and as a target nearly cancel in an undirected graph, so they are one sum.
    ends = tf.concat([edges[:, 0], edges[:, 1]], 0)
    return [
        segments.segment_sum(tf.concat([gradient, -gradient], 0), ends, tf.shape(positions)[0]),
        None,
        None,
    ]


@tf.RegisterGradient("TfSplineGraclus")
@tf.RegisterGradient("TfSplineCoarsen")
def _coarse_gradient(op: tf.Operation, _edges: None, positions_grad: tf.Tensor, *_: None) -> Gradients:
    cluster, gradient = op.outputs[3], tf.convert_to_tensor(positions_grad)
    sizes = _sum_by(tf.ones_like(cluster, gradient.dtype), cluster)
    return [segments.gather(gradient, cluster) / sizes[:, None], None, None, None]


@tf.RegisterGradient("TfSplineClusterMax")
def _max_gradient(op: tf.Operation, gradient: tf.Tensor, _: None) -> Gradients:
    x_grad = native.tf_spline_cluster_max_grad(gradient, op.inputs[1], op.outputs[1], check_range=False)
    return [x_grad, None, None]


@tf.RegisterGradient("TfSplineClusterMaxGrad")
def _max_second_order(op: tf.Operation, direction: tf.Tensor) -> Gradients:
    out_grad, cluster, winners = op.inputs
    direction = tf.ensure_shape(direction, op.outputs[0].shape)  # It may come sparse, or of unknown rank.
    chosen = at_winners(rows_first(direction), cluster, rows_first(winners))
    return [laid_out_like(out_grad, chosen), None, None]


def _sum_by(values: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    """Gives each value the sum of those with its id."""
    count = tf.maximum(tf.reduce_max(ids), 0) + 1
    return segments.gather(segments.segment_sum(values, ids, count), ids)
