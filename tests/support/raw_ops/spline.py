"""The spline ops in NumPy, on SciPy's B-splines."""

import math

import numpy as np
from scipy.interpolate import BSpline

from tests.support.checks import assert_close
from tests.support.raw_ops import rules
from tests.support.raw_ops.rules import check_shape, require, zeros

_PIECES = {m: BSpline(np.arange(-m, m + 2), np.eye(m + 1), m) for m in (1, 2, 3)}


def _taps(pseudo, kernel_size, is_open_spline, degree):
    """The basis and the weight indices, `[E, S]`, and the basis's slopes, `[D, E, S]`."""
    require(degree in _PIECES and 1 <= len(kernel_size) <= 8 and len(is_open_spline) == len(kernel_size))
    require([size > degree * is_open for size, is_open in zip(kernel_size, is_open_spline, strict=True)])
    require(math.prod(kernel_size) <= 2**24)
    edges, dimensions = check_shape(pseudo, None, len(kernel_size))
    require(np.isfinite(pseudo) & ((np.abs(pseudo - 0.5) <= 0.5001) | ~np.array(is_open_spline)))
    values = np.ones((1 + dimensions, edges, 1))
    index, stride = np.zeros((edges, 1), int), 1
    for d, (u, size, is_open) in enumerate(zip(pseudo.T, kernel_size, is_open_spline, strict=True)):
        cells = size - degree * is_open
        v = (np.clip(u, 0, 1) if is_open else u % 1) * cells  # in the op's precision, to find its cell
        cell = np.minimum(v.astype(int), cells - 1)
        factors = np.stack([_PIECES[degree](v - cell)] * len(values))
        factors[1 + d] = _PIECES[degree](v - cell, nu=1) * cells
        points = (cell[:, None] + np.arange(degree + 1)) % size
        shape = edges, (degree + 1) ** (d + 1)
        values = (factors[..., None] * values[:, :, None]).reshape(len(values), *shape)
        index, stride = (points[..., None] * stride + index[:, None]).reshape(shape), stride * size
    return values[0], index, values[1:]


def basis(pseudo, **grid):
    return _taps(pseudo, **grid)[:2]


def basis_grad(pseudo, basis_grad, **grid):
    values, _, slopes = _taps(pseudo, **grid)
    check_shape(basis_grad, *values.shape)
    return [(slopes * basis_grad).sum(2).T]


def _dense(basis, index, weights):
    dense = zeros((len(basis), weights))
    np.add.at(dense, (np.arange(len(basis))[:, None], index), basis)
    return dense


def _messages(x, weight, basis, index):
    """From `x [signals, E, Cin]`."""
    if 0 in (x.size, weight.size, basis.size):
        return zeros((*x.shape[:2], weight.shape[2]))
    kernels = np.tensordot(_dense(basis, index, len(weight)), weight, 1)
    return (x.transpose(1, 0, 2) @ kernels).transpose(1, 0, 2)


def _message_gradients(x, weight, basis, index, out_grad):
    if 0 in (x.size, weight.size, basis.size):
        return [zeros(each.shape) for each in (x, weight, basis)]
    outer = x.transpose(1, 2, 0).astype(float) @ out_grad.transpose(1, 0, 2)
    return [
        _messages(out_grad, weight.transpose(0, 2, 1), basis, index),
        np.tensordot(_dense(basis, index, len(weight)).T, outer, 1),
        np.take_along_axis(np.tensordot(outer, weight, [(1, 2), (1, 2)]), index, 1),
    ]


def _weighting_shape(x, weight, basis, weight_index):
    edges, channels = check_shape(x, None, None)
    weights, _, filters = check_shape(weight, None, channels, None)
    check_shape(weight_index, *check_shape(basis, edges, None))
    require(weights <= 2**24 and (edges + 1) * basis.shape[1] < 2**31)
    rules.check_ids(weight_index, weights)
    return edges, filters


def weighting(x, weight, basis, weight_index):
    _weighting_shape(x, weight, basis, weight_index)
    return [_messages(x[None], weight, basis, weight_index)[0]]


def weighting_grad(x, weight, basis, weight_index, out_grad, needed):
    check_shape(out_grad, *_weighting_shape(x, weight, basis, weight_index))
    x_grad, *others = _message_gradients(x[None], weight, basis, weight_index, out_grad[None])
    return rules.needed_gradients(needed, [x_grad[0], *others])


class _Conv:
    def __init__(self, x, weight, edges, pseudo, num_targets, plan, aggregation, **grid):
        require(aggregation in ("sum", "mean", "max") and plan.shape == ())  # its contents never matter
        basis, index, self.slopes = _taps(pseudo, **grid)
        self.x, self.is_max = rules.with_signal_axis(x), aggregation == "max"
        check_shape(weight, math.prod(grid["kernel_size"]), x.shape[-1], None)
        check_shape(edges, len(pseudo), 2)
        self.shape = (*x.shape[:-2], rules.count(num_targets), weight.shape[2])
        require(x.shape[-2] <= rules.MAX_COUNT)
        rules.check_ids(edges, [x.shape[-2], self.shape[-2]])
        self.sources, self.targets = edges.T
        _, group, sizes = np.unique(self.targets, return_inverse=True, return_counts=True)
        self.scale = 1 / sizes[group, None] if aggregation == "mean" else 1
        gathered = self.x[:, self.sources] if x.size else zeros((len(self.x), len(edges), x.shape[-1]))
        self.inputs = gathered, weight, basis, index

    def gradients(self, winners, out_grad):
        """For each edge's source, the weight and the basis."""
        check_shape(out_grad, *self.shape)
        check_shape(winners, *(self.shape if self.is_max else [0]))
        out_grad = rules.with_signal_axis(out_grad)
        if self.is_max or out_grad.size == 0:
            of_edges = rules.segment_max_grad(out_grad, self.targets, winners.reshape(out_grad.shape))
        else:
            of_edges = out_grad[:, self.targets] * self.scale
        return _message_gradients(*self.inputs, of_edges)


def _summed(values, rows, shape):
    sums = zeros(shape)
    if values.size:
        np.add.at(rules.with_signal_axis(sums), (slice(None), rows), values)
    return sums


def conv(**arguments):
    op = _Conv(**arguments)
    messages = _messages(*op.inputs)
    if not op.is_max:
        return [_summed(messages * op.scale, op.targets, op.shape), np.zeros(0)]
    out, best = rules.segment_max(messages, op.targets, op.shape[-2])

    def check_winners(winners, tolerance):
        """Rounding may choose among edges that nearly tie."""
        assert winners.shape == op.shape
        if messages.any():
            winners = rules.with_signal_axis(winners)
            assert np.array_equal(winners < 0, best < 0)
            assert np.array_equal(op.targets[winners[best >= 0]], op.targets[best[best >= 0]])
            assert_close(np.take_along_axis(messages, winners, 1) * (best >= 0), out, tolerance)

    return [out.reshape(op.shape), check_winners]


def conv_grad(winners, out_grad, needed, **arguments):
    op = _Conv(**arguments)
    of_sources, weight_grad, _ = op.gradients(winners, out_grad)
    return rules.needed_gradients(
        needed, [_summed(of_sources, op.sources, arguments["x"].shape), weight_grad]
    )


def conv_pseudo_grad(winners, out_grad, **arguments):
    op = _Conv(**arguments)
    return [(op.slopes * op.gradients(winners, out_grad)[2]).sum(2).T]


def plan(edges, pseudo, **grid):
    _taps(pseudo, **grid)
    check_shape(edges, len(pseudo), 2)
    rules.check_ids(edges, rules.MAX_COUNT + 1)

    def check(plan, _):
        """A plan is opaque. The convolutions' cases check that it works."""
        assert plan.shape == ()

    return [check]
