"""The devices and machines of `--distribute`."""

import contextlib
import json
import logging
import os
from collections.abc import Iterator

import tensorflow as tf

# What a collective op raises when another worker has ended.
_WORKER_LOST = (
    tf.errors.UnavailableError,
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
)
_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'

log = logging.getLogger(__name__)


@contextlib.contextmanager
def all_devices() -> Iterator[tf.distribute.Strategy]:
    """Yields a strategy on every GPU, or else the CPU, of this machine or of the workers in `TF_CONFIG`.

    No TensorFlow op may have run yet.
    """
    if (workers := _count_workers(os.environ.get("TF_CONFIG") or "{}")) == 1:
        yield tf.distribute.MirroredStrategy()
        return
    log.info(f"Waiting for all {workers} workers.")
    try:
        yield tf.distribute.MultiWorkerMirroredStrategy()
    except _WORKER_LOST as error:
        raise ConnectionError("Another worker has stopped or cannot be reached. See its output.") from error


def _count_workers(text: str) -> int:
    """Also checks `TF_CONFIG`, since TensorFlow would wait for an hour on a cluster that cannot form."""
    try:
        if (config := json.loads(text)) == {}:
            return 1
        jobs, task = config["cluster"], config["task"]
        addresses = [address for each in jobs.values() for address in each]
        ports = [int(address.rpartition(":")[2]) for address in addresses]
        is_valid = int(task["index"]) in range(len(jobs[task["type"]])) and all(0 < p < 2**16 for p in ports)
    except (ValueError, KeyError, TypeError, AttributeError):
        is_valid = False
    if not is_valid or len(set(addresses)) < len(addresses):
        raise ValueError(
            f"TF_CONFIG must list each host:port once and name one of them, as in {_EXAMPLE}. It is {text}"
        )
    if jobs.keys() - {"chief", "worker"} or len(jobs.get("chief", ())) > 1:
        raise ValueError(
            f"TF_CONFIG can have one chief, any number of workers, and no other job. It is {text}"
        )
    return len(addresses)
