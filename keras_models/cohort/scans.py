"""Where the scans are: in a column of files, or anywhere in a folder."""

import fnmatch
import re
from pathlib import Path, PurePath

from keras_models.cohort.sheet import Sheet, is_missing, listing
from keras_models.datasets.analyze_pairs import one_per_pair
from keras_models.datasets.files import data_files
from tf_spline.io import VOLUME_SUFFIXES

_PATH_COLUMNS = ("path", "file path", "scan path", "image path")
_BIDS_COPIES = {"derivatives", "sourcedata"}
_OTHER_CONTRAST = re.compile(
    r"""ixi\d{3}-\w+-\d+-(t2|pd|mra|dti)[^/]*$                              # IXI
    | session_\d+/(rest|dti)_\d+/                                          # ABIDE
    | sub-[^/]*_(t2w|t2starw|pdw|flair|bold|dwi|pet|asl|ct)\.nii(\.gz)?$   # BIDS""",
    re.IGNORECASE | re.VERBOSE,
)


def path_column(sheet: Sheet) -> int | None:
    """The column named `path` or the like, or else the one that holds names of scans."""
    if (named := sheet.find(*_PATH_COLUMNS)) is not None:
        return named
    columns = [column for column in range(len(sheet.header)) if any(map(_is_scan, sheet.cells(column)))]
    if len(columns) > 1:
        titles = listing(sheet.header[column] for column in columns)
        raise ValueError(f"The columns {titles} all hold scans. Choose one with --path COLUMN.")
    return columns[0] if columns else None


def named_scans(sheet: Sheet, column: int, folder: Path) -> list[list[Path]]:
    """For each row the file that it names, from `folder` if the path is relative, or no file."""
    return [
        [] if is_missing(cell) else [folder / Path(cell.replace("\\", "/")).expanduser()]
        for cell in sheet.cells(column)
    ]


def scans_in(folder: Path, pattern: str | None) -> list[PurePath]:
    """Paths from `folder` on. A header and its image count once."""
    with data_files(folder) as files:
        scans: list[PurePath] = [
            file.relative_to(folder) for file in one_per_pair(files) if _is_scan(file.name)
        ]
    if pattern:
        scans = [
            scan for scan in scans if any(fnmatch.fnmatch(text, pattern) for text in (scan.name, str(scan)))
        ]
    else:  # A study also holds other contrasts, and processed copies.
        scans = [scan for scan in scans if not _OTHER_CONTRAST.search(str(scan))]
        weighted = [scan for scan in scans if "_t1w.nii" in scan.name.lower()]
        scans = [scan for scan in weighted if _BIDS_COPIES.isdisjoint(scan.parts)] or weighted or scans
    if not scans:
        raise ValueError(
            f"{folder} holds no " + (f"scans that fit {pattern!r}." if pattern else "T1-weighted scans.")
        )
    return scans


def _is_scan(name: str) -> bool:
    return name.lower().endswith(VOLUME_SUFFIXES)
