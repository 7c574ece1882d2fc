"""Prints a table of forward + backward times in float32, on the GPU if there is one.

Before a form is timed, its gradients must agree with ours.
"""

import argparse
import math
import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # PyTorch needs some of the GPU too
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # where it is off by default, stock is twice as slow

import numpy as np
import tensorflow as tf

from benchmarks import gaussian, spline
from benchmarks.timing import milliseconds
from tf_spline.ops import kernel_info

WORKLOADS: dict[str, Any] = {**spline.WORKLOADS, **gaussian.WORKLOADS}
ON_GPU = bool(tf.config.list_physical_devices("GPU"))


def compare(name: str, seconds: float, with_peer: bool) -> list[str]:
    """One row of the table."""
    workload = WORKLOADS[name]
    workload.prepare(np.random.default_rng(0))
    expected = [gradient.numpy() for gradient in workload.step("ours")()]

    def measure(form: str, to_beat: float = math.inf) -> float:
        step = workload.step(form)
        try:
            for theirs, ours in zip(step(), expected, strict=True):
                difference = (theirs if tf.is_tensor(theirs) else theirs.cpu()).numpy() - ours
                error = np.abs(difference).max() / np.abs(ours).max()
                assert error < (1e-2 if ON_GPU else 1e-3), f"{name}: {form} differs from ours by {error:.1e}"
            time = milliseconds(step, seconds, to_beat)
        except tf.errors.ResourceExhaustedError:
            time = math.inf
        print(f"{name}, {form}:", "out of memory" if math.isinf(time) else f"{time:.2f} ms", file=sys.stderr)
        return time

    ours, stock, fastest = measure("ours"), math.inf, "none"
    for form in workload.stock:
        stock, fastest = min((stock, fastest), (measure(form, stock), form))
    rate = 1e3 * workload.gflop() / ours
    row = [name, f"{ours:.1f}", f"{rate:.0f}", f"{stock:.1f}", fastest, f"{stock / ours:.1f}x"]
    return [*row, f"{measure(workload.peer, ours) / ours:.0f}x {workload.peer}"] if with_peer else row


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"by default all: {', '.join(WORKLOADS)}")
    parser.add_argument("--seconds", type=float, default=2, help="how long to repeat each form (default: 2)")
    parser.add_argument("--peers", action="store_true", help="also time the published methods, which is slow")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if not ON_GPU:  # Some stock forms exhaust the memory. Have them fail, and not the machine.
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        resource.setrlimit(resource.RLIMIT_DATA, (memory * 3 // 4,) * 2)

    # A process per workload, because a form that ran out of memory does not give it all back.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        names = options.workloads or WORKLOADS
        rows = [pool.submit(compare, name, options.seconds, options.peers).result() for name in names]
    header = ["Workload", "Ours, ms", "GFLOP/s", "Stock, ms", "Fastest stock form", "Speed-up"]
    header += ["Against the peer"] * options.peers
    print(f"TensorFlow {tf.__version__} on the {'GPU' if ON_GPU else 'CPU'}, kernels {kernel_info()}\n")
    for cells in header, ["---"] * len(header), *rows:
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
