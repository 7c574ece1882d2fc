"""Runs code with little memory, as input past a limit must be refused. `pytest -s` shows the time taken."""

import contextlib
import gc
import re
import resource
import time
from pathlib import Path

import pytest


def memory(field):
    """This process's VmData, VmRSS or the like, in bytes."""
    return int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) << 10


@contextlib.contextmanager
def capped():
    """Allows 512 MiB more memory, and prints this thread's processor time.

    RLIMIT_AS would also count the addresses that CUDA and malloc's arenas reserve but never use.
    """
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (memory("VmData") + (512 << 20), before[1]))
    gc.disable()  # A collection of all that earlier tests left would count too.
    start = time.thread_time()
    try:
        yield
        seconds = time.thread_time() - start
    finally:
        gc.enable()
        resource.setrlimit(resource.RLIMIT_DATA, before)
    print(f"{seconds:.3f} s")


def assert_refused(message, function, *arguments, error=ValueError):
    with capped(), pytest.raises(error, match=message):
        function(*arguments)
