"""Times our ops and models beside stock TensorFlow, on the GPU if there is one. Prints tables, draws a chart.

Before a form is timed, its results must agree with ours.
"""

import argparse
import math
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # PyTorch needs some of the GPU too
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # where it is off by default, stock is twice as slow
# Some stock forms exhaust the memory. With a limit they raise an error, instead of being killed.
os.environ.setdefault(
    "TF_MKL_ALLOC_MAX_BYTES", str(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") * 3 // 4)
)

import numpy as np
import tensorflow as tf

from benchmarks import report
from benchmarks.timing import Work, hardware_rates, milliseconds, on_gpu, peak_megabytes
from benchmarks.workloads import WORKLOADS, chosen, parse_names
from tf_spline.ops import kernel_info, mode

_MAX_REPEATED_MS = 3e3  # A peer whose first run takes longer is not run again.


def compare(name: str, rates: Work, options: argparse.Namespace) -> report.Result:
    tf.get_logger().setLevel("ERROR")
    workload, expected = WORKLOADS[name], []
    workload.prepare(np.random.default_rng(0))

    def measure(form: str, to_beat: float = math.inf, is_peer: bool = False) -> tuple[float, float]:
        step = mode.portable_forms()(workload.step("ours")) if form == "portable" else workload.step(form)
        start = time.perf_counter()
        try:
            results = [(each if tf.is_tensor(each) else each.cpu()).numpy() for each in step()]
            elapsed, memory = 1e3 * (time.perf_counter() - start), math.nan
            if form == "ours":
                expected.extend(results)
            for theirs, ours in zip(results, expected, strict=True):
                error = np.abs(theirs - ours).max() / np.abs(ours).max()
                assert error < (1e-2 if on_gpu() else 1e-3), (
                    f"{name}: {form} differs from ours by {error:.1e}"
                )
            if not (is_peer and elapsed > _MAX_REPEATED_MS):
                memory, elapsed = peak_megabytes(
                    lambda: milliseconds(step, options.seconds, to_beat * workload.steps)
                )
        except tf.errors.ResourceExhaustedError:
            print(f"{name}, {form}: out of memory", file=sys.stderr)
            return math.inf, math.nan
        print(f"{name}, {form}: {elapsed / workload.steps:.2f} ms", file=sys.stderr)
        return elapsed / workload.steps, memory

    result = report.Result(name, *measure("ours"))
    fastest = math.inf
    if work := workload.work():
        result.floor = 1e3 * work.seconds_at(rates)
    for form in () if options.ours_only else workload.stock:
        elapsed, memory = measure(form, fastest)
        if elapsed < fastest:
            fastest = result.stock = elapsed
            result.stock_memory, result.stock_form = memory, form
    if options.peers and workload.peer:
        result.peer, _ = measure(workload.peer, is_peer=True)
    if options.portable:
        result.portable, result.portable_memory = measure("portable")
    return result


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="how long to repeat each form (default: 2)")
    parser.add_argument("--peers", action="store_true", help="also time the published methods, which is slow")
    parser.add_argument("--portable", action="store_true", help="give the portable forms their own columns")
    parser.add_argument("--ours-only", action="store_true", help="leave out the stock forms and the chart")
    parser.add_argument("--chart", type=Path, default="benchmark.png", help="(default: %(default)s)")
    options = parse_names(parser, default=["spline", "gaussian", "fit"])

    # A process per workload, because a form that ran out of memory does not release all of it.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.workloads"])
    results: dict[str, list[report.Result]] = {}
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        rates, device = pool.submit(hardware_rates).result(), "GPU" if on_gpu() else "CPU"
        print(f"TensorFlow {tf.__version__} on the {device}, kernels {kernel_info()}")
        print(f"Measured peaks: {rates.operations / 1e9:,.0f} GFLOP/s and {rates.bytes / 1e9:,.0f} GB/s")
        for group, names in chosen(options.names).items():
            results[group] = [pool.submit(compare, name, rates, options).result() for name in names]
            print(f"\n{report.table(group.capitalize(), results[group])}", flush=True)
    if not options.ours_only:
        report.chart(results).savefig(options.chart)
        print(f"\nDrew {options.chart}")


if __name__ == "__main__":
    main()
