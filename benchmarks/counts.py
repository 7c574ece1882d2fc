"""Counts the GPU launches, memsets, waits (stream synchronisations) and bytes stored in a workload's step.

It runs in the simulator, without a GPU: ./build.sh simulate --sample python -m benchmarks.counts
"""

import argparse
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np

from benchmarks.workloads import chosen, parse_names
from tests.simulator import events
from tf_spline.ops import kernel_info


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.counts", description=__doc__)
    parser.add_argument(
        "--trace", action="store_true", help="also list each step's events, and each op's counts"
    )
    options = parse_names(parser, default=["spline", "gaussian", "fit-superpixels"])
    if not kernel_info()["cpu"].startswith("simulated"):
        parser.error(
            "the counts come from the simulator: put `./build.sh simulate --sample` before the command"
        )

    print("| Workload | Launches | Memsets | Waits | MB stored |\n| --- | --- | --- | --- | --- |")
    for workloads in chosen(options.names).values():
        for name, workload in workloads.items():
            workload.prepare(np.random.default_rng(0))
            step = workload.single_step()
            with events.recorded() as log:
                step()
            if options.trace:
                print(*events.trace(log), *events.summary(log), sep="\n")
            launches, memsets, _, waits, stored = events.Counts.of(log)
            print(f"| {name} | {launches} | {memsets} | {waits} | {stored / 1e6:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
