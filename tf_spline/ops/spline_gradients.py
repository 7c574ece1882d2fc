"""Registers the spline ops' gradients, of first and second order."""

import tensorflow as tf

from tf_spline.ops import derivatives
from tf_spline.ops.derivatives import Gradients
from tf_spline.ops.library import native
from tf_spline.ops.portable import segments
from tf_spline.ops.portable.spline_basis import taps
from tf_spline.ops.segments import gather, laid_out_like, rows_first, segment_sum
from tf_spline.ops.shapes import sizes
from tf_spline.ops.spline_grid import Grid

# The inputs of the convolution, and the next one of its gradient ops.
_X, _WEIGHT, _EDGES, _PSEUDO, _NUM_TARGETS, _PLAN, _WINNERS = range(7)

tf.no_gradient("TfSplinePlan")


@tf.RegisterGradient("TfSplineBasis")
def _basis_gradient(op: tf.Operation, basis_grad: tf.Tensor, _: None) -> tf.Tensor:
    return native.tf_spline_basis_grad(op.inputs[0], basis_grad, **_grid(op))


@tf.RegisterGradient("TfSplineBasisGrad")
def _basis_second_order(op: tf.Operation, direction: tf.Tensor) -> Gradients:
    return derivatives.second_order(op, lambda pseudo: _basis_tangent(op, pseudo, direction), 0)


@tf.RegisterGradient("TfSplineWeighting")
def _weighting_gradient(op: tf.Operation, out_grad: tf.Tensor) -> Gradients:
    needed = derivatives.needed_gradients(op, 0, 1, 2)
    gradients = native.tf_spline_weighting_grad(*op.inputs, out_grad, needed=needed)
    return [*derivatives.only_needed(gradients, needed), None]


@tf.RegisterGradient("TfSplineWeightingGrad")
def _weighting_second_order(op: tf.Operation, *directions: tf.Tensor) -> Gradients:
    def weighting(x: tf.Tensor, weight: tf.Tensor, basis: tf.Tensor) -> tf.Tensor:
        return native.tf_spline_weighting(x, weight, basis, op.inputs[3])

    def tangent(*values: tf.Tensor) -> tf.Tensor:
        return derivatives.multilinear_tangent(op, weighting, values, directions)

    return derivatives.second_order(op, tangent, 0, 1, 2)


@tf.RegisterGradient("TfSplineConv")
def _conv_gradient(op: tf.Operation, out_grad: tf.Tensor, _: None) -> Gradients:
    inputs = (*op.inputs, op.outputs[1], out_grad)
    attributes = derivatives.attributes(op, *Grid._fields, "aggregation")
    *needed, needs_pseudo = derivatives.needed_gradients(op, _X, _WEIGHT, _PSEUDO)
    gradients = native.tf_spline_conv_grad(*inputs, needed=needed, **attributes)
    pseudo_grad = native.tf_spline_conv_pseudo_grad(*inputs, **attributes) if needs_pseudo else None
    return [*derivatives.only_needed(gradients, needed), None, pseudo_grad, None, None]


@tf.RegisterGradient("TfSplineConvGrad")
def _conv_second_order(op: tf.Operation, *directions: tf.Tensor) -> Gradients:
    aggregation = op.get_attr("aggregation")

    def tangent(x: tf.Tensor, weight: tf.Tensor, pseudo: tf.Tensor) -> tf.Tensor:
        def conv(x: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
            if aggregation == b"max":  # The fused op would compute a new argmax.
                return _conv_with_basis(op, x, weight, *native.tf_spline_basis(pseudo, **_grid(op)))
            graph = op.inputs[_EDGES], pseudo, op.inputs[_NUM_TARGETS], op.inputs[_PLAN]
            return native.tf_spline_conv(x, weight, *graph, aggregation=aggregation, **_grid(op)).out

        return derivatives.multilinear_tangent(op, conv, (x, weight), directions)

    return derivatives.second_order(op, tangent, _X, _WEIGHT, _PSEUDO)


@tf.RegisterGradient("TfSplineConvPseudoGrad")
def _pseudo_second_order(op: tf.Operation, direction: tf.Tensor) -> Gradients:
    index = native.tf_spline_basis(op.inputs[_PSEUDO], **_grid(op)).weight_index

    def tangent(x: tf.Tensor, weight: tf.Tensor, pseudo: tf.Tensor) -> tf.Tensor:
        return _conv_with_basis(op, x, weight, _basis_tangent(op, pseudo, direction), index)

    return derivatives.second_order(op, tangent, _X, _WEIGHT, _PSEUDO)


def _grid(op: tf.Operation) -> dict:
    return derivatives.attributes(op, *Grid._fields)


def _basis_tangent(op: tf.Operation, pseudo: tf.Tensor, direction: tf.Tensor) -> tf.Tensor:
    return derivatives.tangent_of(lambda u: taps(u, Grid(**_grid(op)))[0], pseudo, direction)


def _conv_with_basis(
    op: tf.Operation, x: tf.Tensor, weight: tf.Tensor, basis: tf.Tensor, index: tf.Tensor
) -> tf.Tensor:
    """The convolution that `op` differentiates, with its argmax fixed, as a linear function of any basis."""
    sources, targets = tf.unstack(op.inputs[_EDGES], 2, axis=1)
    at_sources = gather(rows_first(tf.cast(x, weight.dtype)), sources)
    edges, signals, channels = sizes(at_sources)
    if x.shape.rank == 3:
        edge_of_rows = tf.range(edges * signals) // signals
        basis, index = gather(basis, edge_of_rows), tf.gather(index, edge_of_rows)
    rows = tf.reshape(at_sources, (edges * signals, channels))
    products = native.tf_spline_weighting(rows, weight, basis, index)
    messages = tf.reshape(products, (edges, signals, sizes(weight)[2]))
    aggregation, count = op.get_attr("aggregation"), op.inputs[_NUM_TARGETS]
    if aggregation == b"max":
        out = segments.at_winners(messages, targets, rows_first(op.inputs[_WINNERS]))
    else:
        out = segment_sum(messages, targets, count)
    if aggregation == b"mean":
        out = segments.sums_to_means(out, targets)
    return tf.cast(laid_out_like(x, out), x.dtype)
