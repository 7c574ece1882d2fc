"""Reads a participants table and joins it with the scans."""

import collections
from collections.abc import Sequence
from pathlib import Path

from keras_models.cohort.cohort import Cohort, Record, describe_left_out
from keras_models.cohort.matching import Match, key_columns, match_scans
from keras_models.cohort.people import (
    SUBJECT_ADVICE,
    SUBJECT_COLUMNS,
    People,
    check_file_names,
    check_other_columns,
)
from keras_models.cohort.scans import path_column, scans_in
from keras_models.tables.labels import Labels, read_labels, read_sides
from keras_models.tables.sheet import errors_of, listing, read_sheet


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
    missing: Sequence[str | float] | None = None,
    encoding: str | None = None,
) -> Cohort:
    """Reads a CSV, TSV or xlsx file. The arguments are the options of `tf-spline train mri`.

    The records are sorted by person and scan, so the order of the table's rows does not matter.
    An empty `missing` stands for `--missing none`.
    """
    if scans and not scans.is_dir():
        raise NotADirectoryError(f"There is no folder of scans at {scans}.")
    with errors_of(table):
        subject_titles = [subject] if subject else SUBJECT_COLUMNS
        sheet = read_sheet(table, [subject_titles, (label,)], encoding)
        label_column = sheet.require(label)
        ids = sheet.require(*subject_titles, advice=SUBJECT_ADVICE)
        if not ids.lines:
            raise ValueError("It has no rows below its header.")
        people, labels = People(ids), read_labels(label_column, classes, regression, missing)
        paths = sheet.require(path) if path else None if pattern else path_column(sheet)
        if not subject:
            images, sessions = key_columns(sheet)
            check_other_columns(sheet, people, ignored={ids, label_column, paths, *images, *sessions})

        if paths:
            files = [Path(cell.replace("\\", "/")).expanduser() if cell else None for cell in paths.values]
            matches = [Match([(scans or table.parent) / file] if file else []) for file in files]
        elif scans:
            matches = match_scans(sheet, people, scans, scans_in(scans, pattern))
        else:
            raise ValueError("Its scans are unknown. Give it a column `path`, or their folder with --scans.")
        sides = read_sides(sheet.require(split)) if split else None
        _check_visits(ids.lines, labels, matches)
        records, left_out = _records(ids.lines, people, labels, matches, sides)
        if not subject:
            check_file_names(records, people)
    # A class that was not asked for by name may have lost all its rows.
    present = {record.label for record in records}
    kept = labels.classes and [name for name in labels.classes if classes or name in present]
    return Cohort(label_column.title, kept, records, left_out)


def _records(
    lines: list[int], people: People, labels: Labels, matches: list[Match], sides: list[str] | None
) -> tuple[list[Record], dict[str, list[int]]]:
    """Returns the scans of the usable rows, and the lines of the others by reason."""
    left_out = collections.defaultdict(list)
    spellings: dict[str, str] = {}
    claims: dict[Path, Record] = {}
    records: dict[Path, Record] = {}
    for row, line in enumerate(lines):
        subject, label, match = people.subjects[row], labels.values[row], matches[row]
        if not subject.person.key:
            left_out["no subject"].append(line)
        elif label is None:
            left_out["no label"].append(line)
        elif not match.scans:
            left_out["no scan"].append(line)
        else:
            person = spellings.setdefault(subject.person.key, subject.spelling)
            side = sides[row] if sides else None
            found = {scan.resolve(): Record(line, person, scan, label, side) for scan in match.scans}
            # A person's class holds for all their sessions, but a number such as their age does not.
            is_clear = len(match.scans) == 1 or (match.spans_sessions and labels.classes)
            if is_clear:  # Rows that are left out count here too, since the scan may be theirs.
                for file, record in found.items():
                    _check_agreement(claims.setdefault(file, record), record)
            if labels.classes and label not in labels.classes:
                left_out["another class"].append(line)
            elif sides and not side:
                left_out["no side of the split"].append(line)
            elif not is_clear:
                raise ValueError(
                    f"Line {line}: {person} matches {len(match.scans)} scans: {listing(match.scans)}. "
                    "Tell them apart with a column for the session, image id or path, or with --pattern."
                )
            elif absent := [scan for scan in match.scans if not scan.is_file()]:
                raise ValueError(f"Line {line}: there is no scan at {absent[0]}.")
            elif found.keys() <= records.keys():
                left_out["a scan that an earlier row has"].append(line)
            else:
                records.update(found)
    if not records:
        raise ValueError(" ".join(["No row is usable.", *describe_left_out(left_out)]))
    return sorted(records.values(), key=lambda record: (record.person, record.scan)), dict(left_out)


def _check_visits(lines: list[int], labels: Labels, matches: list[Match]) -> None:
    """Refuses a scan whose path names no visit, if it may be from a visit without a label."""
    unlabelled = {
        scan: row for row, match in enumerate(matches) if labels.values[row] is None for scan in match.scans
    }
    for row, match in enumerate(matches):
        is_clear = len(match.scans) == 1 or match.spans_sessions
        other = unlabelled.get(match.scans[0], row) if is_clear else row
        is_other_visit = other != row and (match.spans_sessions or matches[other].session != match.session)
        if labels.values[row] is not None and is_other_visit:
            raise ValueError(
                f"Lines {lines[row]} and {lines[other]} are different visits, of which "
                f"only the first has a label, and the scan {match.scans[0]} may be from either. "
                "Add a column for the session, image id or path."
            )


def _check_agreement(first: Record, second: Record) -> None:
    for field, noun in (("person", "subjects"), ("label", "labels"), ("side", "sides of the split")):
        if getattr(first, field) != getattr(second, field):
            raise ValueError(
                f"Lines {first.line} and {second.line} ({first.person}, {first.label}; {second.person}, "
                f"{second.label}) give different {noun} to the one scan {first.scan}."
            )
