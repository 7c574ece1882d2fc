"""Reads the simulator's log of launches, memsets, copies and waits (stream synchronisations)."""

import collections
import contextlib
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple


class Event(NamedTuple):
    op: str
    kind: str  # launch, memset, copy or wait
    bytes: int  # for a launch, those stored to global memory, in whole sectors of 32
    kernel: str  # mangled
    blocks: int
    threads: int


class Counts(NamedTuple):
    launches: int
    memsets: int
    copies: int
    waits: int
    stored: int  # bytes, by kernels

    @staticmethod
    def of(events: list[Event]) -> "Counts":
        kinds = collections.Counter(event.kind for event in events)
        stored = sum(event.bytes for event in events if event.kind == "launch")
        return Counts(kinds["launch"], kinds["memset"], kinds["copy"], kinds["wait"], stored)

    def __str__(self) -> str:
        return (
            f"{self.launches} launches, {self.memsets} memsets, {self.copies} copies, {self.waits} waits, "
            f"{self.stored / 1e6:,.1f} MB stored"
        )


def read(log: Path, start: int = 0) -> list[Event]:
    with log.open() as lines:
        lines.seek(start)
        return [
            Event(op, kind, int(size), kernel, int(blocks), int(threads))
            for op, kind, size, kernel, blocks, threads in (line.split("\t") for line in lines)
        ]


@contextlib.contextmanager
def recorded() -> Iterator[list[Event]]:
    """In a simulated process: a list that holds the events of the `with` block once that ends."""
    log = Path(os.environ["TF_SPLINE_SIMULATOR_LOG"])
    events: list[Event] = []
    start = log.stat().st_size
    yield events
    events += read(log, start)


def demangled(kernels: Iterable[str]) -> dict[str, str]:
    """Each kernel's C++ name, without the namespaces."""
    mangled = sorted(set(kernels))
    names = subprocess.check_output(["c++filt", "--no-params"], input="\n".join(mangled), text=True)
    plain = re.sub(r"(\(anonymous namespace\)|\b[a-z_]\w*|CUB_\w+)::", "", names)
    return dict(zip(mangled, plain.splitlines(), strict=False))


def trace(events: list[Event]) -> Iterator[str]:
    """A line for each event."""
    names = demangled(event.kernel for event in events if event.kernel)
    for op, kind, size, kernel, blocks, threads in events:
        launch = f"{blocks:>7} x {threads:<4} {names[kernel][:140]}" if kernel else ""
        yield f"{op:<27} {kind:<6} {size:>13,} B {launch}"


def summary(events: list[Event]) -> Iterator[str]:
    """A line for each op, and their total."""
    for op in dict.fromkeys(event.op for event in events):
        yield f"{op:<27} {Counts.of([event for event in events if event.op == op])}"
    yield f"{'Total':<27} {Counts.of(events)}"
