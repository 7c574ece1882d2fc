"""The arguments that describe a bank of Gaussian-derivative filters, checked once for ops and layers."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tf_spline.ops import arguments

MAX_ORDER = 6
MAX_RADIUS = 512
MAX_STRIDE = 2**31 - 1
MIN_SAMPLED_SIGMA = 0.75  # voxels


class Term(NamedTuple):
    sigma: float
    orders: tuple[int, ...]  # of the derivative along each spatial axis


def derivative_orders(
    rank: int, order: int, scales: int, smooth_every_scale: bool
) -> list[tuple[int, tuple[int, ...]]]:
    """Each term's scale number and orders: by scale, by total order, then lexicographically descending."""
    descending = itertools.product(range(order, -1, -1), repeat=rank)
    orders = sorted((each for each in descending if sum(each) <= order), key=sum)
    return [(s, each) for s in range(scales) for each in orders if smooth_every_scale or s == 0 or any(each)]


@dataclass(frozen=True)
class Bank:
    """See `tf_spline.layers.GaussianBasis2D` for the fields. Make one with `Bank.of`."""

    sigma: tuple[float, ...]
    order: int
    strides: tuple[int, ...]
    padding: str
    truncate: float
    spacing: tuple[float, ...]
    discretization: str
    smooth_every_scale: bool

    @staticmethod
    def of(
        rank: int,
        sigma: float | Sequence[float],
        order: int,
        strides: int | Sequence[int] = 1,
        padding: str = "same",
        truncate: float | None = None,
        spacing: float | Sequence[float] = 1.0,
        discretization: str = "sampled",
        smooth_every_scale: bool = True,
    ) -> "Bank":
        order = arguments.whole_number("order", order, 0, MAX_ORDER)
        return Bank(
            arguments.positive_numbers("sigma", sigma),
            order,
            tuple(
                arguments.whole_number("strides", s, 1, MAX_STRIDE)
                for s in arguments.per_axis("strides", strides, rank)
            ),
            arguments.one_of("padding", str(padding).lower(), ("same", "valid", "full")),
            arguments.positive_number("truncate", 3 + order / 2 if truncate is None else truncate),
            arguments.positive_numbers("spacing", arguments.per_axis("spacing", spacing, rank)),
            arguments.one_of("discretization", discretization, ("sampled", "discrete")),
            bool(smooth_every_scale),
        )

    def __post_init__(self) -> None:
        for sigma in self.sigma:
            if sigma < self.min_sigma * (1 - 1e-9):
                raise ValueError(
                    f"sigma={sigma} is {sigma / max(self.spacing):.3g} voxels, and sampled derivatives "
                    f'alias below {MIN_SAMPLED_SIGMA}. Use discretization="discrete" for such scales.'
                )
            if sigma > self.max_sigma:
                raise ValueError(
                    f"sigma={sigma} with truncate={self.truncate} and spacing={self.spacing} needs a "
                    f"support past the limit: the radius may be at most {MAX_RADIUS} voxels."
                )

    @property
    def rank(self) -> int:
        return len(self.strides)

    @property
    def min_sigma(self) -> float:
        return MIN_SAMPLED_SIGMA * max(self.spacing) if self.discretization == "sampled" else 0.0

    @property
    def max_sigma(self) -> float:
        return (MAX_RADIUS - self._stencil) / max(self.truncate, 1) * min(self.spacing)

    @property
    def _stencil(self) -> int:
        """How far central differences reach beyond the smoothing."""
        return math.ceil(self.order / 2) if self.discretization == "discrete" else 0

    @property
    def radii(self) -> np.ndarray:
        """`[scales, rank]`, in voxels."""
        radii = np.ceil(self.truncate * np.divide.outer(self.sigma, self.spacing)).astype(int) + self._stencil
        return np.minimum(radii, MAX_RADIUS)  # which `max_sigma` can exceed by a rounding error

    def sigma_ranges(self, sigma_range: Any) -> np.ndarray:
        """`[scales, 2]`: the checked lower and upper bound of each learned scale."""
        if np.shape(sigma_range) not in ((2,), (len(self.sigma), 2)):
            raise ValueError(
                f"sigma_range must be (low, high), or one such pair per scale, got {sigma_range!r}"
            )
        ends = replace(
            self, sigma=arguments.positive_numbers("sigma_range", np.ravel(sigma_range).tolist())
        ).sigma
        ranges = np.broadcast_to(np.reshape(ends, (-1, 2)), (len(self.sigma), 2))
        if not all(
            low <= sigma <= high and low < high for sigma, (low, high) in zip(self.sigma, ranges, strict=True)
        ):
            raise ValueError(
                f"sigma_range={sigma_range!r} must be increasing, and contain the initial sigma={self.sigma}"
            )
        return ranges

    def terms(self, sigma: Sequence[float]) -> list[Term]:
        listed = derivative_orders(self.rank, self.order, len(sigma), self.smooth_every_scale)
        return [Term(sigma[scale], orders) for scale, orders in listed]

    def output_sizes(self, sizes: Sequence[int | None]) -> tuple[int | None, ...]:
        out = []
        for size, stride, radius in zip(sizes, self.strides, self.radii.max(0).tolist(), strict=True):
            if self.padding == "valid" and size is not None and size <= 2 * radius:
                raise ValueError(
                    f'padding "valid" leaves an empty output: an axis has length {size}, less than the '
                    f"filters' support of {2 * radius + 1}"
                )
            growth = {"same": 0, "valid": -2 * radius, "full": 2 * radius}[self.padding]
            out.append(None if size is None else math.ceil((size + growth) / stride))
        return tuple(out)

    def attributes(self) -> dict[str, Any]:
        """The attributes of the native ops."""
        names = "order", "strides", "padding", "discretization", "smooth_every_scale"
        return {name: getattr(self, name) for name in names} | {"radius": self.radii.ravel().tolist()}
