"""From a participants table to a cohort."""

import collections
from collections.abc import Sequence
from pathlib import Path

from keras_models.cohort import names
from keras_models.cohort.cohort import Cohort, Record, describe_left_out
from keras_models.cohort.labels import Labels, read_labels
from keras_models.cohort.scans import matched_scans, named_scans, path_column
from keras_models.cohort.sheet import Sheet, is_missing, listing, read_sheet

# ADNI's tables have an ID too, which numbers the rows. So it comes last.
SUBJECT_COLUMNS = ("participant_id", "PTID", "Subject ID", "Subject", "RID", "ID")
_SUBJECT_ADVICE = "Name the column that tells people apart with --subject."
_IS_TEST = {"train": False, "training": False, "test": True, "testing": True}
_UNUSED_SIDES = ("val", "valid", "validation")


def read_cohort(
    table: Path,
    label: str,
    *,
    scans: Path | None = None,
    pattern: str | None = None,
    subject: str | None = None,
    path: str | None = None,
    split: str | None = None,
    classes: Sequence[str] | None = None,
    regression: bool = False,
) -> Cohort:
    """Reads a CSV, TSV or xlsx file. The arguments are the options of `tf-spline train mri`.

    The records are sorted by person and scan, so the order of the table's rows decides nothing.
    """
    if not table.is_file():
        raise FileNotFoundError(f"There is no table at {table}.")
    if scans and not scans.is_dir():
        raise NotADirectoryError(f"There is no folder of scans at {scans}.")
    try:
        subject_titles = (subject,) if subject else SUBJECT_COLUMNS
        sheet = read_sheet(table, [subject_titles, (label,)])
        label_column = sheet.require(label)
        subject_column = sheet.require(*subject_titles, advice=_SUBJECT_ADVICE)
        subjects = sheet.cells(subject_column)
        if not sheet.rows:
            raise ValueError("It has no rows below its header.")
        labels = read_labels(sheet, label_column, classes, regression)

        column = sheet.require(path) if path else None if pattern else path_column(sheet)
        if column is not None:
            candidates = named_scans(sheet, column, scans or table.parent)
        elif scans:
            candidates = matched_scans(sheet, subjects, scans, pattern)
        else:
            raise ValueError("Its scans are unknown. Give it a column `path`, or their folder with --scans.")
        sides = _sides(sheet, sheet.require(split)) if split else None
        records, left_out = _records(sheet, subjects, labels, candidates, sides)
        if not subject:
            _check_people(records, sheet.header[subject_column])
    except ValueError as error:
        raise ValueError(f"{table}: {error}") from error
    # A class that was not asked for by name may have lost all its rows.
    present = {record.label for record in records}
    kept = labels.classes and [name for name in labels.classes if classes or name in present]
    return Cohort(sheet.header[label_column], kept, records, left_out)


def _sides(sheet: Sheet, column: int) -> list[bool | None]:
    """Whether each row is for the test, or `None` if it is on neither side."""
    for line, cells in sheet.rows:
        if not is_missing(cells[column]) and cells[column].casefold() not in (*_IS_TEST, *_UNUSED_SIDES):
            raise ValueError(f"Line {line}: {sheet.header[column]} is {cells[column]!r}, not train or test.")
    return [_IS_TEST.get(cell.casefold()) for cell in sheet.cells(column)]


def _records(
    sheet: Sheet,
    subjects: list[str],
    labels: Labels,
    candidates: list[list[Path]],
    sides: list[bool | None] | None,
) -> tuple[list[Record], dict[str, list[int]]]:
    """Returns the usable rows, and the lines of the others by reason."""
    left_out = collections.defaultdict(list)
    spellings: dict[names.Words, str] = {}
    claims: dict[Path, Record] = {}
    records: dict[Path, Record] = {}
    for row, (line, _) in enumerate(sheet.rows):
        key, label, scans = names.person_key(subjects[row]), labels.values[row], candidates[row]
        if is_missing(subjects[row]) or not key:
            left_out["no subject"].append(line)
        elif label is None:
            left_out["no label"].append(line)
        elif not scans:
            left_out["no scan"].append(line)
        else:
            person = spellings.setdefault(key, names.without_session(subjects[row]))
            record = Record(line, person, scans[0], label, sides[row] if sides else None)
            file = record.scan.resolve()
            # Rows that are left out count here too, since the scan may be theirs.
            if len(scans) == 1:
                _check_agreement(claims.setdefault(file, record), record)
            if labels.classes and label not in labels.classes:
                left_out["another class"].append(line)
            elif sides and record.is_test is None:
                left_out["neither train nor test"].append(line)
            elif len(scans) > 1:
                raise ValueError(
                    f"Line {line}: {subjects[row]} matches {len(scans)} scans: {listing(scans)}. "
                    "Tell them apart with a column for the visit, image id or path, or with --pattern."
                )
            elif not file.is_file():
                raise ValueError(f"Line {line}: there is no scan at {record.scan}.")
            elif records.setdefault(file, record) is not record:
                left_out["a scan that an earlier row has"].append(line)
    if not records:
        raise ValueError(" ".join(["No row is usable.", *describe_left_out(left_out)]))
    return sorted(records.values(), key=lambda record: (record.person, record.scan)), dict(left_out)


def _check_people(records: list[Record], title: str) -> None:
    """A column such as `ID` may number the scans, and would then let a person onto both sides of a split."""
    firsts: dict[str, Record] = {}
    for record in records:
        if (name := names.study_id(record.scan)) and firsts.setdefault(name, record).person != record.person:
            raise ValueError(
                f"Lines {firsts[name].line} and {record.line} differ in {title}, but both scans are named "
                f"{name}. {_SUBJECT_ADVICE}"
            )


def _check_agreement(first: Record, second: Record) -> None:
    for field, noun in (("person", "subjects"), ("label", "labels"), ("is_test", "sides of the split")):
        if getattr(first, field) != getattr(second, field):
            raise ValueError(
                f"Lines {first.line} and {second.line} ({first.person}, {first.label}; {second.person}, "
                f"{second.label}) give different {noun} to the one scan {first.scan}."
            )
