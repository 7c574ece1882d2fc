"""Prints a table of forward + backward times, in float32, on the GPU if there is one.

Each form runs in a process of its own, because some stock forms exhaust the memory, and its gradients must
agree with ours.
"""

import argparse
import math
import multiprocessing
import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

import numpy as np
import tensorflow as tf

from benchmarks import gaussian, spline
from benchmarks.timing import milliseconds
from tf_spline.ops import kernel_info

WORKLOADS: dict[str, Any] = {**spline.WORKLOADS, **gaussian.WORKLOADS}


def measure(name: str, form: str, seconds: float) -> float:
    on_gpu = bool(tf.config.list_physical_devices("GPU"))
    if not on_gpu:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        resource.setrlimit(resource.RLIMIT_DATA, (memory * 4 // 5,) * 2)
    workload = WORKLOADS[name]
    workload.prepare(np.random.default_rng(0))
    step = workload.step(form)
    for theirs, ours in zip(step(), workload.step("ours")(), strict=True):
        error = (
            np.abs((theirs if tf.is_tensor(theirs) else theirs.cpu()).numpy() - ours).max()
            / np.abs(ours).max()
        )
        assert error < (1e-2 if on_gpu else 1e-3), f"{form} differs from ours on {name} by {error:.1e}"
    return milliseconds(step, seconds)


def measure_apart(name: str, form: str, seconds: float) -> float:
    """Infinite for a form that runs out of memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            time = pool.submit(measure, name, form, seconds).result()
        except (tf.errors.ResourceExhaustedError, MemoryError, BrokenProcessPool):
            time = math.inf
    print(f"{name}, {form}: {'out of memory' if math.isinf(time) else f'{time:.2f} ms'}", file=sys.stderr)
    return time


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"by default all: {', '.join(WORKLOADS)}"
    )
    parser.add_argument("--seconds", type=float, default=2, help="how long to repeat each form (default: 2)")
    parser.add_argument(
        "--peers", action="store_true", help="also time the published implementations, slowly"
    )
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")

    rows = []
    for name in options.workloads or WORKLOADS:
        workload = WORKLOADS[name]
        workload.prepare(np.random.default_rng(0))
        ours = measure_apart(name, "ours", options.seconds)
        stock, form = min((measure_apart(name, form, options.seconds), form) for form in workload.stock)
        cells = [
            name,
            f"{ours:.1f}",
            f"{1e3 * workload.gflop() / ours:.0f}",
            f"{stock:.1f}",
            form,
            f"{stock / ours:.1f}x",
        ]
        if options.peers:
            peer = measure_apart(name, workload.peer, options.seconds)
            cells.append(f"{peer / ours:.0f}x {workload.peer}")
        rows.append(cells)

    header = ["Workload", "Ours, ms", "GFLOP/s", "Stock, ms", "Fastest stock form", "Speed-up"]
    header += ["Against the peer"] * options.peers
    print(
        f"TensorFlow {tf.__version__}, {kernel_info()}, GPUs: {len(tf.config.list_physical_devices('GPU'))}\n"
    )
    for cells in header, ["---"] * len(header), *rows:
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
