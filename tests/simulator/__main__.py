"""Runs a command with every op going through its CUDA code, on a simulated GPU."""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.simulator import build, events, launcher


def main():
    parser = argparse.ArgumentParser(prog="./build.sh simulate", description=__doc__)
    parser.add_argument("--arch", type=int, help="whose PTX runs, such as 80 (default: the newest built)")
    parser.add_argument(
        "--reverse", action="store_true", help="run blocks, warps and atomics in reverse order"
    )
    parser.add_argument(
        "--counts", action="store_true", help="print each op's launches, waits and bytes stored"
    )
    parser.add_argument("--trace", action="store_true", help="print every launch, memset, copy and wait")
    parser.add_argument(
        "--sample", action="store_true", help="skip most blocks of large kernels: quick counts, wrong results"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND...")
    options = parser.parse_args()
    if not options.command:
        parser.error("name a command, such as: tf-spline check")

    with contextlib.redirect_stdout(sys.stderr):
        simulator = build.build()
    if options.arch and options.arch not in simulator.modules:
        parser.error(f"--arch must be one of those built, {sorted(simulator.modules)}, got {options.arch}")
    with tempfile.NamedTemporaryFile(prefix="tf-spline-simulator-") as log:
        variables = launcher.environment(
            simulator, options.arch, reverse=options.reverse, sample=options.sample, log=log.name
        )
        try:
            status = subprocess.run(options.command, env=variables).returncode
        except OSError as error:
            parser.error(f"cannot run {options.command[0]}: {error.strerror}")
        if options.trace:
            print(*events.trace(events.read(Path(log.name))), sep="\n", file=sys.stderr)
        if options.counts:
            print(*events.summary(events.read(Path(log.name))), sep="\n", file=sys.stderr)
    return status if status >= 0 else 128 - status  # as a shell reports a signal


if __name__ == "__main__":
    sys.exit(main())
