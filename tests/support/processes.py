"""Starts the workers of a cluster on this machine's loopback interface."""

import contextlib
import json
import os
import socket
import subprocess
import sys

import tensorflow as tf

from tests.support.checks import ROOT


def new_collective_keys():
    """As in a new process. Or else a second MirroredStrategy uses the first one's keys for other shapes."""
    tf.distribute.MirroredStrategy._collective_key_base += 1


@contextlib.contextmanager
def workers(*commands):
    """Yields a Python process for each list of arguments, with the `TF_CONFIG` of its place."""
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in commands]
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]}
    with contextlib.ExitStack() as stack:
        processes = []
        for index, arguments in enumerate(commands):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            environment = os.environ | {
                "TF_CONFIG": config,
                "PYTHONPATH": str(ROOT),
                "CUDA_VISIBLE_DEVICES": "",
            }
            command = [sys.executable, *map(str, arguments)]
            process = subprocess.Popen(
                command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield processes


def finish(processes, status=0):
    """Waits for all, and returns what each printed."""
    outputs = [process.communicate(timeout=200)[0] for process in processes]
    assert [process.returncode for process in processes] == [status] * len(processes), outputs
    return outputs
