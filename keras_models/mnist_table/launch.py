"""Runs trainings side by side, each in a process with its share of the cores.

A batch of 25 digits is too small to keep several threads busy, so this is faster than one after another.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from keras_models.datasets.mnist import read_mnist
from keras_models.mnist_table.plan import Trial
from keras_models.runs import is_complete
from keras_models.storage import digest, write_whole

_MOST_JOBS = 8  # Each takes about 1 GB of memory.


def train_missing(trials: list[Trial], data: Path | None, folder: Path, jobs: int | None = None) -> None:
    """Trains each trial that has no complete run in `folder`. The first failure stops all."""
    waiting = [trial for trial in trials if not is_complete(folder / trial.name)]
    print(f"{len(trials) - len(waiting)} of {len(trials)} runs are already in {folder}.", flush=True)
    if waiting or data:
        _check_data(data, folder)
    if not waiting:
        return
    cores = len(os.sched_getaffinity(0))
    jobs = min(jobs or min(cores, _MOST_JOBS), len(waiting))
    running: dict[Trial, subprocess.Popen] = {}
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                trial = waiting.pop(0)
                running[trial] = _start(trial, data, folder, threads=max(cores // jobs, 1))
            time.sleep(0.2)
            for trial in [trial for trial, process in running.items() if process.poll() is not None]:
                status = running.pop(trial).returncode
                if status != 0:
                    last_line = "".join(_log(trial, folder).read_text(errors="replace").splitlines()[-1:])
                    raise ChildProcessError(f"See {_log(trial, folder)} (exit status {status}): {last_line}")
                print(f"Finished {trial.name}; {len(waiting) + len(running)} to go.", flush=True)
    finally:
        for process in running.values():
            process.kill()
            process.wait()


def _check_data(data: Path | None, folder: Path) -> None:
    """Reading it here also keeps the trainings from all downloading it, or all finding the same fault."""
    current, file = digest(array for part in read_mnist(data) for array in part), folder / "data.sha256"
    if file.exists() and file.read_text() != current and any(entry.is_dir() for entry in folder.iterdir()):
        raise FileExistsError(f"The runs in {folder} are of other data. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(file, current.encode())


def _start(trial: Trial, data: Path | None, folder: Path, threads: int) -> subprocess.Popen:
    options = {
        "model": trial.model,
        "train-size": trial.size,
        "epochs": trial.epochs,
        "seed": trial.seed,
        "data": data,
        "out": folder / trial.name,
    }
    command = [sys.executable, "-m", "keras_models", "train", "mnist"]
    command += [f"--{name}={value}" for name, value in options.items() if value is not None]
    settings = {
        "TF_NUM_INTRAOP_THREADS": str(threads),
        "TF_NUM_INTEROP_THREADS": "1",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # Or the first process would take all of a GPU's memory.
    }
    with _log(trial, folder).open("w") as log:
        return subprocess.Popen(command, stdout=log, stderr=log, env=settings | dict(os.environ))


def _log(trial: Trial, folder: Path) -> Path:
    return folder / f"{trial.name}.log"
