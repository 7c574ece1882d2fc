"""Preprocesses many scans in parallel.

The workers are threads: ITK, SciPy and zlib release the GIL, and processes would each have to
load TensorFlow and the template.
"""

import functools
import logging
from collections.abc import Sequence
from pathlib import Path

import joblib
import SimpleITK as sitk

from keras_models.preprocessing.settings import Settings
from keras_models.preprocessing.steps import preprocess
from keras_models.preprocessing.store import CacheEntry, Result
from keras_models.preprocessing.volumes import Volume
from keras_models.progress import map_in_threads
from tf_spline.io import read_volume

_MAX_WORKERS = 8  # Each takes about 0.5 GB of memory for a 1 mm scan.

log = logging.getLogger(__name__)


def preprocess_scans(
    scans: Sequence[Path], out: Path, settings: Settings, workers: int | None = None
) -> list[Result]:
    """Writes each scan's brain, masks and picture to `out`, unless they are there already.

    Each result is logged. A bad scan does not stop the others: its result has an `error`.

    Args:
        scans: T1-weighted whole heads or stripped brains, in files that `tf_spline.io.read_volume` takes.
        out: a folder, which several cohorts, settings and processes can share. A new one is private.
        settings: the registration and the output grid.
        workers: how many scans to work on at once. The default is one per core, up to 8.

    Returns:
        One result per scan, in order.
    """
    out = Path(out)
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    workers = workers or min(joblib.cpu_count(), _MAX_WORKERS)
    process = functools.partial(_process, out=out, settings=settings)
    threads = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)  # ITK's sums depend on its number of threads.
    try:
        return map_in_threads(process, list(map(Path, scans)), "Preprocessing", workers)
    finally:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)


def _process(path: Path, out: Path, settings: Settings) -> Result:
    """An error of the scan goes into the result. An error in writing is raised."""
    try:
        scan = Volume(*read_volume(path, settings.orientation, reorder=False))
    except (ValueError, OSError) as error:
        return _logged(Result(path, error=str(error)))
    entry = CacheEntry(out, path, scan, settings)
    if stored := entry.load():
        return _logged(stored, " (cached)")
    try:
        preprocessed = preprocess(scan, settings)
    except (ValueError, RuntimeError) as error:  # ITK raises the second, with the cause on its last line.
        return _logged(Result(path, error=f"Cannot preprocess {path}: {str(error).strip().splitlines()[-1]}"))
    return _logged(entry.save(preprocessed))


def _logged(result: Result, note: str = "") -> Result:
    level = logging.WARNING if result.error else logging.INFO
    log.log(level, result.error or f"{result.scan} -> {result.volume}{note}")
    return result
