"""The Gaussian ops in NumPy: a dense matrix for each axis and order, with filters from SciPy."""

import functools

import numpy as np

from tests.support import gaussian_reference
from tests.support.raw_ops import rules
from tests.support.raw_ops.rules import check_shape, require, zeros


@functools.lru_cache(4096)
def _lines(sigma, order, radius, discretization, as_slopes):
    """`[order + 1, 2 * radius + 1]`. Slopes in sigma are fourth-order finite differences."""
    if as_slopes:
        at = {k: _lines(sigma * (1 + k / 2048), order, radius, discretization, False) for k in (-2, -1, 1, 2)}
        return (8 * (at[1] - at[-1]) - (at[2] - at[-2])) / 12 * 2048 / sigma
    return np.array(
        [gaussian_reference.impulse_response(sigma, n, radius, discretization) for n in range(order + 1)]
    )


_orders = functools.cache(lambda rank, order: [o for _, o in gaussian_reference.terms(rank, 1, order)])


class Bank:
    def __init__(
        self, x, sigma, order, radius, strides, padding, discretization, smooth_every_scale, slope_axis
    ):
        self.x, self.sigma, self.rank, self.strides = x, sigma, len(strides), strides
        require(1 <= self.rank <= 3 and 0 <= order <= 6 and -1 <= slope_axis < self.rank)
        require(padding in ("same", "valid", "full") and discretization in ("sampled", "discrete"))
        require(len(radius) > 0 and len(radius) % self.rank == 0 and x.ndim == self.rank + 2)
        require([0 <= each <= 512 for each in radius] + [1 <= each < 2**31 for each in strides])
        self.radius = np.reshape(radius, (-1, self.rank))
        check_shape(sigma, *self.radius.shape)
        require((sigma <= 512) & (sigma >= 0.75 if discretization == "sampled" else sigma > 0))
        self.order, self.discretization, self.slope_axis = order, discretization, slope_axis
        self.orders = [
            _orders(self.rank, order)[s > 0 and not smooth_every_scale :] for s in range(len(sigma))
        ]
        self.terms = sum(map(len, self.orders))

        self.sizes, self.first_centres = [], []
        for size, stride, reach in zip(x.shape[1:], strides, self.radius.max(0).tolist(), strict=False):
            require(padding != "valid" or size > 2 * reach)
            same = max(((size - 1) // stride) * stride + 2 * reach + 1 - size, 0)
            padded = {"valid": 0, "same": same, "full": 4 * reach}[padding]
            self.sizes.append((size + padded - 2 * reach - 1) // stride + 1)
            self.first_centres.append(reach - padded // 2)
        self.pixels = (len(x), *self.sizes)

    def _matrices(self, scale, axis):
        """`[order + 1, new size, size]`"""
        radius, size = int(self.radius[scale, axis]), self.x.shape[1 + axis]
        centres = self.first_centres[axis] + self.strides[axis] * np.arange(self.sizes[axis])
        lags = centres[:, None] - np.arange(size)
        lines = _lines(
            self.sigma[scale, axis], self.order, radius, self.discretization, axis == self.slope_axis
        )
        return lines[:, np.clip(radius + lags, 0, 2 * radius)] * (np.abs(lags) <= radius)

    def _all_orders(self):
        """Zeros for every combination of orders: `[*orders, B, *new sizes, C]`."""
        return zeros((*[self.order + 1] * self.rank, *self.pixels, self.x.shape[-1]))

    def responses(self):
        """`[B, *new sizes, terms, C]`, for an `x` that is not empty."""
        self._all_orders()
        responses = []
        for scale, orders in enumerate(self.orders):
            field = self.x
            for axis in range(self.rank):
                field = np.tensordot(self._matrices(scale, axis), field, (2, 2 * axis + 1))
                field = np.moveaxis(field, (0, 1), (axis, 2 * axis + 2))
            responses += [field[each] for each in orders]
        return np.stack(responses, -2)

    def adjoint(self, responses):
        total, terms = np.zeros(self.x.shape), iter(np.moveaxis(responses, -2, 0))
        for scale, orders in enumerate(self.orders):
            field = self._all_orders()
            for each in orders:
                field[each] = next(terms)
            for axis in reversed(range(self.rank)):
                field = np.tensordot(self._matrices(scale, axis), field, [(0, 1), (axis, 2 * axis + 2)])
                field = np.moveaxis(field, 0, 2 * axis + 1)
            total += field
        return total


def basis(x, **options):
    bank = Bank(x, **options)
    out = zeros((*bank.pixels, bank.terms * x.shape[-1]))
    return [bank.responses().reshape(out.shape) if x.size else out]


def basis_grad(x, out_grad, **options):
    bank = Bank(x, **options)
    check_shape(out_grad, *bank.pixels, bank.terms * x.shape[-1])
    return [bank.adjoint(out_grad.reshape(*bank.pixels, bank.terms, -1)) if x.size else x]


def conv(x, kernel, **options):
    bank = Bank(x, **options)
    out = zeros((*bank.pixels, check_shape(kernel, bank.terms, x.shape[-1], None)[2]))
    return [np.tensordot(bank.responses(), kernel, 2) if x.size and kernel.size else out]


def conv_grad(x, kernel, out_grad, needed, **options):
    bank = Bank(x, **options)
    check_shape(out_grad, *bank.pixels, check_shape(kernel, bank.terms, x.shape[-1], None)[2])
    if not (x.size and kernel.size):
        return rules.needed_gradients(needed, [zeros(x.shape), zeros(kernel.shape)])
    pixels = range(bank.rank + 1)
    x_grad = bank.adjoint(np.tensordot(out_grad.astype(float), kernel, (-1, -1)))
    return rules.needed_gradients(
        needed, [x_grad, np.tensordot(bank.responses(), out_grad, [pixels, pixels])]
    )
