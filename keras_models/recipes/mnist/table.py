"""`mnist-table`, which runs trainings in parallel, each in a process with its share of the cores.

A batch of 25 digits is too small to keep several threads busy, so this is faster than one after another.
"""

import functools
import logging
import os
import subprocess
import sys
from pathlib import Path
from typing import Literal

from etils import epy

from keras_models.progress import map_in_threads
from keras_models.recipes.digits import IDX_FILES
from keras_models.recipes.mnist import plan
from keras_models.recipes.settings import Options, data_option, option

with epy.lazy_imports():
    import joblib

    from keras_models import runs
    from keras_models.datasets import mnist
    from keras_models.recipes.mnist import report
    from tf_spline import storage

_MAX_JOBS = 8  # Each takes about 1 GB of memory.

log = logging.getLogger(__name__)


class TableOptions(Options):
    out: Path = option(None, "for the runs and the report", "DIR", required=True)
    data: Path | None = data_option(IDX_FILES, required=False)
    schedule: Literal["short", "paper"] = option("short", "the paper's takes days on a small CPU")
    sizes: list[plan.Size] | None = option(None, f"only some of the training sizes {plan.SIZES}", "N")
    runs: int | None = option(None, "replaces the number of runs per figure", "N")
    epochs: int | None = option(None, "replaces the epochs of every run", "N")
    jobs: int | None = option(None, f"parallel trainings (default: one per core, up to {_MAX_JOBS})", "N")


def run(options: TableOptions) -> None:
    """Repeat the paper's MNIST experiment, as a table and a plot. Run it again to resume."""
    trials = plan.trials(options.schedule, options.sizes or plan.SIZES, options.runs, options.epochs)
    folder = options.out / "runs"
    missing = [trial for trial in trials if not runs.is_complete(folder / trial.name)]
    log.info(f"{len(trials) - len(missing)} of {len(trials)} runs are already in {folder}.")
    if missing or options.data:
        _check_data(options.data, folder)
    if missing:
        jobs = min(options.jobs or min(joblib.cpu_count(), _MAX_JOBS), len(missing))
        train = functools.partial(_train, options.data, folder, max(joblib.cpu_count() // jobs, 1))
        map_in_threads(train, missing, "Runs", jobs)

    cells = report.read_cells(trials, folder)
    table = report.markdown(cells)
    (options.out / "table.md").write_text(table, encoding="utf-8")
    report.accuracy_figure(cells).savefig(options.out / "accuracy.png", dpi=120)
    log.info(f"\n{table}\nSaved table.md and accuracy.png in {options.out}")


def _check_data(data: Path | None, folder: Path) -> None:
    """Reading it here also keeps the trainings from all downloading it, or all finding the same fault."""
    digests = (bytes.fromhex(storage.digest(array)) for part in mnist.read_mnist(data) for array in part)
    current, file = storage.digest(digests), folder / "data.sha256"
    if file.exists() and file.read_text() != current and any(entry.is_dir() for entry in folder.iterdir()):
        raise FileExistsError(f"The runs in {folder} are of other data. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    with storage.atomic_write(file) as draft:
        draft.write_text(current)


def _train(data: Path | None, folder: Path, threads: int, trial: plan.Trial) -> None:
    command = [sys.executable, "-m", "keras_models", "train", "mnist", f"--out={folder / trial.name}"]
    command += [f"--model={trial.model}", f"--train-size={trial.size}", f"--epochs={trial.epochs}"]
    command += [f"--seed={trial.seed}", *[f"--data={data}"] * bool(data)]
    environment = {
        "TF_NUM_INTRAOP_THREADS": str(threads),
        "TF_NUM_INTEROP_THREADS": "1",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # Or the first process would take all of a GPU's memory.
    }
    with (file := folder / f"{trial.name}.log").open("w") as stream:
        status = subprocess.call(command, stdout=stream, stderr=stream, env=environment | dict(os.environ))
    if status != 0:
        last_line = "".join(file.read_text(errors="replace").splitlines()[-1:])
        raise ChildProcessError(f"See {file} (exit status {status}): {last_line}")
    log.info(f"Finished {trial.name}.")
