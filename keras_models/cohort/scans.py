"""Which scans each row of a table may mean: the one it names, or those of its person in a folder."""

import fnmatch
from pathlib import Path, PurePath

from keras_models.cohort import names
from keras_models.cohort.sheet import Sheet, is_missing, listing
from keras_models.datasets.files import data_files
from tf_spline.io import VOLUME_SUFFIXES

_PATH_COLUMNS = ("path", "file path", "scan path", "image path")
# From the most telling to the least.
_KEY_COLUMNS = (
    (("Image Data ID", "Image ID", "IMAGEUID", "MRI ID", "MR ID", "Scan ID"), names.shows_image),
    (("session_id", "session", "ses", "Visit", "Visit ID", "VISCODE", "timepoint"), names.shows_visit),
)
_BIDS_COPIES = {"derivatives", "sourcedata"}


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


def matched_scans(sheet: Sheet, subjects: list[str], folder: Path, pattern: str | None) -> list[list[Path]]:
    """For each row the scans in `folder` that fit its subject, and its image id or visit."""
    people = list(map(names.person_key, subjects))
    scans_of: dict[names.Words, dict[PurePath, names.Words]] = {person: {} for person in people}
    for scan in _scans_in(folder, pattern):
        if person := names.owner(scan, scans_of):
            scans_of[person][scan] = names.words(str(scan))
    candidates = [scans_of[person] for person in people]

    # An id such as OAS1_0001_MR2 names its visit.
    sessions = [subject.removeprefix(names.without_session(subject)) for subject in subjects]
    keys = [(sessions, names.shows_visit)]
    for titles, shows in _KEY_COLUMNS:
        keys += [(sheet.cells(column), shows) for column in map(sheet.find, titles) if column is not None]
    is_settled = [False] * len(people)
    for cells, shows in keys:
        fitting = {
            row: {scan: path for scan, path in candidates[row].items() if shows(path, people[row], cell)}
            for row, cell in enumerate(cells)
            if not is_settled[row] and not is_missing(cell)
        }
        # If any path shows the key, all must: a person's only scan may well be from another visit.
        if any(fitting.values()):
            for row, scans in fitting.items():
                candidates[row], is_settled[row] = scans, len(scans) <= 1
    return [[folder / scan for scan in scans] for scans in candidates]


def _scans_in(folder: Path, pattern: str | None) -> list[PurePath]:
    """Paths from `folder` on. A header and its image count once."""
    with data_files(folder) as files:
        scans: list[PurePath] = [file.relative_to(folder) for file in files if _is_scan(file.name)]
    lowered = {str(scan).lower() for scan in scans}
    scans = [scan for scan in scans if _header_of(str(scan).lower()) not in lowered]
    if pattern:
        scans = [
            scan for scan in scans if any(fnmatch.fnmatch(text, pattern) for text in (scan.name, str(scan)))
        ]
    else:  # A BIDS data set also holds other contrasts, and processed copies.
        weighted = [scan for scan in scans if "_t1w.nii" in scan.name.lower()]
        scans = [scan for scan in weighted if _BIDS_COPIES.isdisjoint(scan.parts)] or weighted or scans
    if not scans:
        raise ValueError(f"{folder} holds no scans" + (f" that fit {pattern!r}." if pattern else "."))
    return scans


def _is_scan(name: str) -> bool:
    return name.lower().endswith(VOLUME_SUFFIXES)


def _header_of(name: str) -> str | None:
    stem, is_image, compression = name.rpartition(".img")
    return f"{stem}.hdr{compression}" if is_image and compression in ("", ".gz") else None
