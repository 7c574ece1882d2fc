"""Preprocesses many scans side by side.

The workers are threads: ITK, SciPy and zlib release the interpreter's lock, and processes would each have to
load TensorFlow and the template.
"""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import SimpleITK as sitk

from keras_models.preprocessing.settings import Settings
from keras_models.preprocessing.steps import preprocess
from keras_models.preprocessing.store import Entry, Result
from keras_models.preprocessing.volumes import Volume
from tf_spline.io import read_volume

_MAX_WORKERS = 8  # Each takes about 0.5 GB of memory for a 1 mm scan.


def preprocess_scans(
    scans: Sequence[Path], out: Path, settings: Settings, workers: int | None = None
) -> list[Result]:
    """Writes each scan's brain, masks and picture to `out`, unless they are there already.

    Progress goes to the standard error stream. A bad scan stops no other: its result has an `error`.

    Args:
        scans: T1-weighted whole heads or stripped brains, in files that `tf_spline.io.read_volume` takes.
        out: a folder, which several cohorts, settings and processes can share. A new one is private.
        settings: what to make of the scans.
        workers: how many scans to work on at once. The default is one per core, up to 8.

    Returns:
        One result per scan, in order.
    """
    out = Path(out)
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    workers = workers or min(len(os.sched_getaffinity(0)), _MAX_WORKERS)
    with _single_threaded_itk(), ThreadPoolExecutor(workers) as pool:
        try:
            tasks = [pool.submit(_process, Path(scan), out, settings) for scan in scans]
            for count, task in enumerate(as_completed(tasks), 1):
                result, cached = task.result()
                news = result.error or f"{result.scan} -> {result.volume}{' (cached)' * cached}"
                print(f"[{count}/{len(tasks)}] {news}", file=sys.stderr, flush=True)
        finally:
            pool.shutdown(cancel_futures=True)  # After an interruption, only the scans in hand are finished.
    return [task.result()[0] for task in tasks]


def _process(path: Path, out: Path, settings: Settings) -> tuple[Result, bool]:
    """Returns the result, and whether it was cached. A failure to write is not the scan's, and is raised."""
    try:
        scan = Volume(*read_volume(path, settings.orientation, reorder=False))
    except (ValueError, OSError) as error:
        return Result(path, error=str(error)), False
    entry = Entry(out, path, scan, settings)
    if stored := entry.load():
        return stored, True
    try:
        preprocessed = preprocess(scan, settings)
    except (ValueError, RuntimeError) as error:  # ITK raises the second, with the cause on its last line.
        return Result(path, error=f"Cannot preprocess {path}: {str(error).strip().splitlines()[-1]}"), False
    return entry.save(preprocessed), False


@contextlib.contextmanager
def _single_threaded_itk() -> Iterator[None]:
    """ITK's sums, and so its results, depend on its number of threads."""
    threads = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    try:
        yield
    finally:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
