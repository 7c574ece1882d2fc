"""Tables of each point's nearest others: `[N, k]` point numbers, with -1 where fewer are within a bound."""

import numpy as np

_BLOCK = 128  # Up to this many points, comparing all pairs is quicker than a tree.


def nearest(points: np.ndarray, k: int, bound: float) -> np.ndarray:
    distances, table = _search(points, np.flatnonzero(_is_needed(points, k + 1)), points, k + 1, bound)
    # Among several points in one place, a point need not be its own nearest, or be found at all.
    is_spare = (table == np.arange(len(points))[:, None]) & (distances == 0)
    is_spare[:, -1] |= ~is_spare.any(axis=1)
    return np.where(distances < bound, table, -1)[~is_spare].reshape(-1, k)


def nearest_earlier(points: np.ndarray, k: int, bound: float, time_axis: int) -> np.ndarray:
    """Chooses among the points that are strictly earlier on `time_axis`."""
    order = np.argsort(points[:, time_axis], kind="stable")
    search = _PastSearch(points[order], k, bound, time_axis)
    search.run(0, len(points))
    table = np.empty_like(search.table)
    table[order] = np.where(search.distances < bound, order[search.table], -1)
    return table


def _is_needed(points: np.ndarray, k: int) -> np.ndarray:
    """False for all but `k` of the points in one place. A tree cannot split them, so each would scan all."""
    needed, sums = np.ones(len(points), bool), np.sort(points.sum(axis=1))
    if (sums[k:] == sums[:-k]).any():  # Seldom, and far quicker to tell than to sort the rows.
        order = np.lexsort(points.T)
        needed[order[k:]] = (points[order[k:]] != points[order[:-k]]).any(axis=1)
    return needed


def _search(
    points: np.ndarray, candidates: np.ndarray, queries: np.ndarray, k: int, bound: float
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and numbers of each query's `k` nearest. One that is missing is infinitely far."""
    from scipy.spatial import KDTree

    distances, found = KDTree(points[candidates]).query(queries, range(1, k + 1), distance_upper_bound=bound)
    return distances, candidates.take(found, mode="clip")


class _PastSearch:
    """Halves the time span, searches each half, and then lets the later half look into the earlier.

    Filtering one tree's answers would not do: any number of later points can be nearer than the earlier ones.
    """

    def __init__(self, points: np.ndarray, k: int, bound: float, time_axis: int) -> None:
        self.points, self.times, self.k, self.bound = points, points[:, time_axis], k, bound
        self.table = np.zeros((len(points), k), np.int64)
        self.distances = np.full((len(points), k), bound)
        self.is_needed = _is_needed(points, k)

    def run(self, start: int, stop: int) -> None:
        from scipy.spatial import distance

        times = self.times[start:stop]
        if times[0] == times[-1]:
            return
        if stop - start <= _BLOCK:
            block, rows = self.points[start:stop], np.arange(start, stop)
            distances = np.where(times < times[:, None], distance.cdist(block, block), np.inf)
            self._offer(rows, distances, np.broadcast_to(rows, distances.shape))
            return
        median = times[len(times) // 2]
        middle = start + int(np.searchsorted(times, median, side="left" if median > times[0] else "right"))
        self.run(start, middle)
        self.run(middle, stop)
        # Only points that are close to the cut in time can find anything nearer beyond it.
        gaps = self.times[middle:stop] - self.times[middle - 1]
        rows = middle + np.flatnonzero(gaps < self.distances[middle:stop].max(axis=1))
        earlier = start + np.flatnonzero(self.is_needed[start:middle])
        self._offer(rows, *_search(self.points, earlier, self.points[rows], self.k, self.bound))

    def _offer(self, rows: np.ndarray, distances: np.ndarray, candidates: np.ndarray) -> None:
        distances = np.hstack([self.distances[rows], distances])
        best = np.argpartition(distances, self.k, axis=1)[:, : self.k]
        self.distances[rows] = np.take_along_axis(distances, best, axis=1)
        self.table[rows] = np.take_along_axis(np.hstack([self.table[rows], candidates]), best, axis=1)
