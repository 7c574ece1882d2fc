"""Views of a shape: random subsets of its pool of points, which training also deforms."""

import dataclasses

import numpy as np
from scipy.spatial.transform import Rotation

# As multiples of the number of points that the network keeps.
_POOL, _VIEW, _SPARSEST_VIEW = 4, 2, 1.3
_MAX_POOL_SHARE = 0.75  # So that the views of a small cloud differ too.
_HOLES, _MAX_HOLE_SHARE = 4, 0.04
_WAVES = 4


def pool_size(points: int) -> int:
    return _POOL * points


def view_size(points: int) -> int:
    return _VIEW * points


def fixed_views(pool_points: np.ndarray, points: int, count: int) -> np.ndarray:
    """Returns `[count, size]` rows of a pool: the same every time."""
    rng, size = np.random.default_rng(0), min(view_size(points), int(_MAX_POOL_SHARE * len(pool_points)))
    return np.stack([rng.permutation(len(pool_points))[:size] for _ in range(count)])


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Random changes of a shape. Lengths are in units of its root-mean-square radius.

    Attributes:
        stretch: the largest log factor along each of three random, perpendicular axes.
        bend: the amplitude of a smooth random displacement.
        noise: the largest standard deviation of the noise that half of the views get.
        holes: the share of views that get holes.
    """

    stretch: float
    bend: float = 0.0
    noise: float = 0.01
    holes: float = 0.25

    def rows(self, pool_points: np.ndarray, points: int, rng: np.random.Generator) -> np.ndarray:
        """Draws a view of random density."""
        rows = rng.permutation(len(pool_points))
        for _ in range(_HOLES * (rng.random() < self.holes)):
            distances = np.square(pool_points[rows] - pool_points[rng.choice(rows)]).sum(axis=1)
            rows = rows[distances >= np.quantile(distances, rng.uniform(0, _MAX_HOLE_SHARE))]
        return rows[: int(min(rng.uniform(_SPARSEST_VIEW, _VIEW) * points, _MAX_POOL_SHARE * len(rows)))]

    def deform(self, positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        axes = Rotation.from_quat(rng.normal(size=4)).as_matrix()
        positions = positions @ (axes * np.exp(rng.uniform(-self.stretch, self.stretch, 3)) @ axes.T)
        phases = positions @ rng.normal(size=(3, _WAVES)) + rng.uniform(0, 2 * np.pi, _WAVES)
        positions += np.sin(phases) @ rng.normal(0, self.bend, (_WAVES, 3))
        return positions + rng.normal(0, max(rng.uniform(-self.noise, self.noise), 0), positions.shape)
