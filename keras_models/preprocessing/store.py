"""The folder of preprocessed scans, which is also their cache.

A scan's files are named `<its name>_<key>_<part>`, where the key is a hash of its voxels, its affine and the
settings. Each file is written atomically, and the record last, so an entry with a record is complete.
"""

import contextlib
import dataclasses
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.filename_parser import splitext_addext

from keras_models.preprocessing.picture import save_picture
from keras_models.preprocessing.settings import Settings
from keras_models.preprocessing.steps import METHOD_VERSION, Preprocessed
from keras_models.preprocessing.volumes import Volume
from tf_spline.storage import atomic_write, digest

_MAX_NAME = 200  # In bytes. With the key and the part, it must fit a file system's 255.
_RECORD = "record.json"
# The parts, by their field of `Result`. A failed scan has no volume, which `*_brain.nii.gz` would pick up.
_PARTS = dict(volume="brain.nii.gz", mask="mask.nii.gz", scan_mask="scanmask.nii.gz", picture="qc.png")
_FAILED_PARTS = dict(picture="FAILED.png")


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """The outcome of preprocessing one scan. With an `error`, there is at most a picture and a match.

    Attributes:
        scan: the path as given.
        volume: the brain on the grid of the settings, with white matter near 1, and 0 outside the mask.
        mask: the brain mask on that grid.
        scan_mask: the brain mask on the scan's own grid, with its axes as stored.
        picture: slices for quality control.
        transform: `[4, 4]`, from the world coordinates of `volume` to those of the scan.
        match: the correlation of its cortical folds with the template's.
        error: a sentence that names the scan, and why it cannot be used.
    """

    scan: Path
    volume: Path | None = None
    mask: Path | None = None
    scan_mask: Path | None = None
    picture: Path | None = None
    transform: np.ndarray | None = None
    match: float | None = None
    error: str | None = None


class CacheEntry:
    """The files of one scan under one choice of settings."""

    def __init__(self, folder: Path, path: Path, scan: Volume, settings: Settings) -> None:
        self._folder, self._path = folder, path
        # The orientation setting matters only through the affine.
        self._settings: dict = {"registration": settings.registration, "voxel_size": settings.voxel_size}
        facts = [METHOD_VERSION, *self._settings.values(), scan.array.shape, scan.affine.tolist()]
        self._key = digest(json.dumps(facts).encode(), scan.array)[:16]
        self._prefix = f"{scan_name(path)}_{self._key}_"

    def load(self) -> Result | None:
        """Returns the stored result, if it is complete. That of a renamed scan is copied to the new name."""
        if record := self._record(self._prefix):
            return self._result(record)
        for other in self._folder.glob(f"*_{self._key}_{_RECORD}"):
            if record := self._record(prefix := other.name.removesuffix(_RECORD)):
                with self._writing(record) as drafts:
                    for part, file in self._files(prefix, record).items():
                        shutil.copyfile(file, drafts[part])
                return self._result(record)
        return None

    def save(self, scan: Preprocessed) -> Result:
        record = self._settings | {"transform": scan.transform.tolist(), "match": round(scan.match, 4)}
        record["failure"] = scan.failure
        with self._writing(record) as drafts:
            save_picture(scan, drafts["picture"])
            if not scan.failure:
                scan.head.with_data(scan.head.array * scan.mask.array).save(drafts["volume"], "mni")
                scan.mask.save(drafts["mask"], "mni")
                scan.scan_mask.save(drafts["scan_mask"], "scanner")
        return self._result(record)

    @contextlib.contextmanager
    def _writing(self, record: dict) -> Iterator[dict[str, Path]]:
        """Yields a temporary path for each part, and then moves them and `record` into place."""
        with atomic_write(self._folder / (self._prefix + _RECORD)) as draft, contextlib.ExitStack() as stack:
            draft.write_text(json.dumps(record, indent=2) + "\n")
            files = self._files(self._prefix, record)
            yield {part: stack.enter_context(atomic_write(file)) for part, file in files.items()}

    def _record(self, prefix: str) -> dict | None:
        try:
            record = json.loads((self._folder / (prefix + _RECORD)).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return record if all(map(Path.is_file, self._files(prefix, record).values())) else None

    def _result(self, record: dict) -> Result:
        files = self._files(self._prefix, record)
        if record["failure"]:
            error = f"Registration failed for {self._path}: {record['failure']}. See {files['picture']}"
            return Result(self._path, **files, match=record["match"], error=error)
        return Result(self._path, **files, transform=np.array(record["transform"]), match=record["match"])

    def _files(self, prefix: str, record: dict) -> dict[str, Any]:
        parts = _FAILED_PARTS if record["failure"] else _PARTS
        return {part: self._folder / (prefix + name) for part, name in parts.items()}


def scan_name(path: Path) -> str:
    """A scan's name without its suffix, shortened to fit as the prefix of its output files."""
    return splitext_addext(path.name)[0].encode(errors="replace")[:_MAX_NAME].decode(errors="ignore")
