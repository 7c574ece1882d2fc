"""`KNNGraph` on the CPU beside SciPy's k-d tree, and farthest-point sampling. Times include the build."""

import argparse
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import tensorflow as tf
from scipy.spatial import KDTree

from tf_spline import layers
from tf_spline.ops import search

_SAMPLE_EVERY = 4
# Each makes its layout from points that are uniform in the unit cube.
_LAYOUTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "uniform": lambda points: points,
    "sphere": lambda points: (points - 0.5) / np.linalg.norm(points - 0.5, axis=-1, keepdims=True),
    "planar": lambda points: points * [1, 1, 0],
    "clustered": lambda points: np.round(3 * points) + 1e-3 * np.tan(30 * points),
    "coincident": lambda points: np.round(4 * points),  # in 125 places
}
# Clouds, points in each, axes, and layout.
_WORKLOADS = [
    (32, 1024, 3, "uniform"),
    (32, 1024, 64, "uniform"),
    *((1, 100_000, 3, layout) for layout in _LAYOUTS),
    (1, 1_000_000, 3, "uniform"),
]


def scipy_search(clouds: np.ndarray, k: int, threads: int) -> list[np.ndarray]:
    """Several clouds go to a thread each, which is faster than dividing each one's queries."""

    def nearest(cloud: np.ndarray) -> np.ndarray:
        return KDTree(cloud).query(cloud, k + 1, workers=threads if len(clouds) == 1 else 1)[1]

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(nearest, clouds))


def _row(clouds: np.ndarray, options: argparse.Namespace) -> str:
    def milliseconds(function: Callable[[], object]) -> float:
        clock = time.process_time if options.cpu_time else time.perf_counter
        return 1000 * min(timeit.repeat(function, timer=clock, number=1, repeat=options.repeats))

    count, points, axes = clouds.shape
    positions, node_counts = tf.constant(clouds.reshape(-1, axes), options.dtype), tf.fill([count], points)
    layer = layers.KNNGraph(options.k, dtype=options.dtype)
    ours = milliseconds(lambda: layer([positions, node_counts]))
    theirs = milliseconds(lambda: scipy_search(clouds, options.k, options.threads))
    sampling = milliseconds(
        lambda: search.farthest_points(positions, node_counts, node_counts // _SAMPLE_EVERY)
    )
    return f"{ours:,.1f} | {theirs:,.0f} | {theirs / ours:.1f}x | {sampling:,.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", type=int, default=16)
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    parser.add_argument("--repeats", type=int, default=3, help="the fastest is reported")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    tf.config.set_visible_devices([], "GPU")
    tf.config.threading.set_intra_op_parallelism_threads(options.threads)
    print("| Points | Axes | Layout | `KNNGraph`, ms | SciPy, ms | Speed-up | Sampling a quarter, ms |")
    print("|" + " --- |" * 7)
    for count, points, axes, layout in _WORKLOADS:
        clouds = _LAYOUTS[layout](np.random.default_rng(0).random((count, points, axes)))
        print(f"| {count} x {points:,} | {axes} | {layout} | {_row(clouds, options)} |", flush=True)


if __name__ == "__main__":
    main()
