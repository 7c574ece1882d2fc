"""Finds the scans, from a column of paths or by searching a folder."""

import fnmatch
import re
from pathlib import Path

from keras_models.datasets.files import data_files, one_per_pair
from keras_models.tables.sheet import Column, Sheet, listing
from tf_spline.io import VOLUME_SUFFIXES

_PATH_COLUMNS = ("path", "file path", "scan path", "image path")
_BIDS_COPIES = {"derivatives", "sourcedata"}
_OTHER_CONTRAST = re.compile(
    r"""ixi\d{3}-\w+-\d+-(t2|pd|mra|dti)[^/]*$                              # IXI
    | session_\d+/(rest|dti)_\d+/                                          # ABIDE
    | sub-[^/]*_(t2w|t2starw|pdw|flair|bold|dwi|pet|asl|ct)\.nii(\.gz)?$   # BIDS""",
    re.IGNORECASE | re.VERBOSE,
)


def path_column(sheet: Sheet) -> Column | None:
    """The column named `path` or the like, or else the one that holds file names of scans."""
    if named := next(sheet.find_all(*_PATH_COLUMNS), None):
        return named
    columns = [column for column in sheet.columns if any(map(_is_scan, column.cells))]
    if len(columns) > 1:
        titles = listing(column.title for column in columns)
        raise ValueError(f"The columns {titles} all hold scans. Choose one with --path COLUMN.")
    return columns[0] if columns else None


def scans_in(folder: Path, pattern: str | None) -> list[Path]:
    """The scans' paths relative to `folder`. An Analyze header and its image count once."""
    with data_files(folder) as files:
        scans = [file.relative_to(folder) for file in one_per_pair(files) if _is_scan(file.name)]
    if pattern:
        scans = [scan for scan in scans if fnmatch.filter([scan.name, str(scan)], pattern)]
    else:  # A study also holds other contrasts, and processed copies.
        scans = [scan for scan in scans if not _OTHER_CONTRAST.search(str(scan))]
        weighted = [scan for scan in scans if "_t1w.nii" in scan.name.lower()]
        scans = [scan for scan in weighted if _BIDS_COPIES.isdisjoint(scan.parts)] or weighted or scans
    if not scans:
        kind = f"scans that fit {pattern!r}" if pattern else "T1-weighted scans"
        raise ValueError(f"{folder} holds no {kind}.")
    return scans


def _is_scan(name: str) -> bool:
    return name.lower().endswith(VOLUME_SUFFIXES)
