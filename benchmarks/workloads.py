"""The workloads by name and by group, as the commands take them."""

import argparse
from collections.abc import Mapping

from benchmarks import gaussian, models, spline
from benchmarks.timing import Workload

GROUPS: dict[str, Mapping[str, Workload]] = {
    "spline": spline.WORKLOADS,
    "gaussian": gaussian.WORKLOADS,
    "fit": models.WORKLOADS,
    "spline-sweep": spline.SWEEP,
    "gaussian-sweep": gaussian.SWEEP,
    "large": models.LARGE,
}
WORKLOADS = {name: each for group in GROUPS.values() for name, each in group.items()}


def parse_names(parser: argparse.ArgumentParser, default: list[str]) -> argparse.Namespace:
    """Parses the command line, whose positional arguments name workloads or groups."""
    parser.add_argument(
        "names",
        nargs="*",
        default=default,
        help=f"workloads, or groups of them: {', '.join(GROUPS)} (default: {' '.join(default)})",
    )
    options = parser.parse_args()
    if unknown := set(options.names) - {*GROUPS, *WORKLOADS}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}. There are: {', '.join(WORKLOADS)}")
    return options


def chosen(names: list[str]) -> dict[str, dict[str, Workload]]:
    """The named workloads, by group."""
    groups = {
        group: {name: each for name, each in workloads.items() if name in names or group in names}
        for group, workloads in GROUPS.items()
    }
    return {group: workloads for group, workloads in groups.items() if workloads}
