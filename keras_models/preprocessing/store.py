"""The folder of preprocessed scans, which is also their cache.

A scan's files are named `<its name>_<key>_<part>`, where the key is a hash of its voxels, its affine and the
settings. Each file appears whole, and the record last, so an entry with a record is complete.
"""

import contextlib
import dataclasses
import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from keras_models.preprocessing.picture import save_picture
from keras_models.preprocessing.settings import Settings
from keras_models.preprocessing.steps import METHOD_VERSION, Preprocessed
from keras_models.preprocessing.volumes import Volume
from tf_spline.io import VOLUME_SUFFIXES

_LONGEST_NAME = 200  # In bytes. With the key and the part, it must fit a file system's 255.
_BRAIN, _MASK, _SCAN_MASK = "brain.nii.gz", "mask.nii.gz", "scanmask.nii.gz"
_PICTURE, _FAILED_PICTURE, _RECORD = "qc.png", "FAILED.png", "record.json"


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """What became of one scan. With an `error`, there is at most a picture and a match.

    Attributes:
        scan: the path as given.
        volume: the brain on the grid of the settings, with white matter near 1, and 0 outside the mask.
        mask: the brain mask on that grid.
        scan_mask: the brain mask on the scan's own grid, with its axes as stored.
        picture: slices for quality control.
        transform: `[4, 4]`, from the world coordinates of `volume` to those of the scan.
        match: the correlation of its folds with the template's.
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


class Entry:
    """The files of one scan under one choice of settings."""

    def __init__(self, folder: Path, path: Path, scan: Volume, settings: Settings) -> None:
        self._folder, self._path, self._settings = folder, path, settings
        self._key = _key(scan, settings)
        self._prefix = f"{scan_name(path)}_{self._key}_"

    def load(self) -> Result | None:
        """Returns the stored result, if it is all there. That of a renamed scan is copied to the new name."""
        if record := self._record(self._prefix):
            return self._result(record)
        for twin in self._folder.glob(f"*_{self._key}_{_RECORD}"):
            prefix = twin.name.removesuffix(_RECORD)
            if record := self._record(prefix):
                with self._staging(record) as staging:
                    for part in _parts(record):
                        shutil.copyfile(self._folder / (prefix + part), staging / part)
                return self._result(record)
        return None

    def save(self, scan: Preprocessed) -> Result:
        record = {
            "registration": self._settings.registration,
            "voxel_size": self._settings.voxel_size,
            "transform": scan.transform.tolist(),
            "match": round(scan.match, 4),
            "failure": scan.failure,
        }
        with self._staging(record) as staging:
            save_picture(scan, staging / (_FAILED_PICTURE if scan.failure else _PICTURE))
            if not scan.failure:
                scan.head.with_data(scan.head.array * scan.mask.array).save(staging / _BRAIN, "mni")
                scan.mask.save(staging / _MASK, "mni")
                scan.scan_mask.save(staging / _SCAN_MASK, "scanner")
        return self._result(record)

    @contextlib.contextmanager
    def _staging(self, record: dict) -> Iterator[Path]:
        """Yields a hidden folder to write the parts in, and then moves them and `record` into place."""
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=self._folder) as name:
            staging = Path(name)
            yield staging
            (staging / _RECORD).write_text(json.dumps(record, indent=2) + "\n")
            for part in (*_parts(record), _RECORD):
                (staging / part).replace(self._file(part))

    def _record(self, prefix: str) -> dict | None:
        try:
            record = json.loads((self._folder / (prefix + _RECORD)).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return record if all((self._folder / (prefix + part)).is_file() for part in _parts(record)) else None

    def _result(self, record: dict) -> Result:
        if record["failure"]:
            picture = self._file(_FAILED_PICTURE)
            error = f"Registration failed for {self._path}: {record['failure']}. See {picture}"
            return Result(self._path, picture=picture, match=record["match"], error=error)
        return Result(
            self._path,
            volume=self._file(_BRAIN),
            mask=self._file(_MASK),
            scan_mask=self._file(_SCAN_MASK),
            picture=self._file(_PICTURE),
            transform=np.array(record["transform"]),
            match=record["match"],
        )

    def _file(self, part: str) -> Path:
        return self._folder / (self._prefix + part)


def _parts(record: dict) -> tuple[str, ...]:
    """A failed scan gets no volume, so that no pattern such as `*_brain.nii.gz` can pick it up."""
    return (_FAILED_PICTURE,) if record["failure"] else (_BRAIN, _MASK, _SCAN_MASK, _PICTURE)


def _key(scan: Volume, settings: Settings) -> str:
    # The orientation counts only as far as it has shaped the affine.
    facts = [
        METHOD_VERSION,
        settings.registration,
        settings.voxel_size,
        scan.array.shape,
        scan.affine.tolist(),
    ]
    digest = hashlib.sha256(json.dumps(facts).encode())
    digest.update(scan.array.data)
    return digest.hexdigest()[:16]


def scan_name(path: Path) -> str:
    """A scan's name without its suffix, short enough to start the names of the files made from it."""
    suffix = next((suffix for suffix in VOLUME_SUFFIXES if path.name.lower().endswith(suffix)), "")
    return (
        path.name[: len(path.name) - len(suffix)]
        .encode(errors="replace")[:_LONGEST_NAME]
        .decode(errors="ignore")
    )
