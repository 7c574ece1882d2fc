"""Joins the rows of a table with the scans in a folder, on person, session and image id."""

import collections
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from keras_models.cohort.conventions import (
    Person,
    Subject,
    has_session,
    image_key,
    parse_subject,
    session_key,
)
from keras_models.cohort.people import People
from keras_models.cohort.scan_paths import Scan, ScanPath, parse_scan
from keras_models.tables.sheet import Column, Sheet, listing

_IMAGE_COLUMNS = ("Image Data ID", "Image ID", "IMAGEUID", "MRI ID", "MR ID", "Scan ID")
# ADNI's VISCODE2 counts months in every phase, as Clinica's sessions do.
_SESSION_COLUMNS = ["session_id", "session", "VISCODE2", "VISCODE", "Visit", "Visit ID", "timepoint"]
_SESSION_COLUMNS += ["Visit Code", "Visit Number", "session_label", "EVENT_ID"]


class Match(NamedTuple):
    """The scans that match a row."""

    scans: list[Path]
    session: str = ""
    spans_sessions: bool = False  # The row describes a person, who has one scan per session.


class _Key(NamedTuple):
    """A join key: each row's session or image id, and those found in each scan's path."""

    rows: list[str]  # Empty where the cell is.
    scans: dict[PurePath, set[str]]
    is_in_paths: bool


def match_scans(sheet: Sheet, people: People, folder: Path, files: Sequence[PurePath]) -> list[Match]:
    """For each row, those of `files`, which are paths under `folder`, that it describes."""
    image_columns, session_columns = _parsed_keys(sheet, people.subjects)
    listed_images, listed_sessions = (set().union(*each) - {""} for each in (image_columns, session_columns))

    def is_listed(text: str) -> bool:
        return session_key(text) in listed_sessions or image_key(text) in listed_images

    scans_of = _scans_by_person(list(map(ScanPath, files)), people, is_listed)
    if not scans_of:
        raise ValueError(
            f"No scan in {folder} is named for a value of {people.title}. The table has "
            f"{listing((subject.spelling for subject in people.subjects), 3)}, and the folder "
            f"{listing(files, 3)}. Name each scan or its folder for its subject, or add a column `path`."
        )
    own = [scans_of.get(subject.person.key, []) for subject in people.subjects]
    image = _best_key(image_columns, own, lambda scan: scan.images, image_key)
    session = _best_key(session_columns, own, lambda scan: scan.sessions, session_key)
    has_visits = {each.person.key for n, each in enumerate(people.subjects) if session and session.rows[n]}

    def fits(row: int, scan: Scan) -> bool:
        # If any path has a key, all must: a person's only scan may well be from another visit.
        for key in (image, session):
            if key and key.rows[row] and key.is_in_paths:
                return key.rows[row] in key.scans[scan.path]
        if image and image.scans[scan.path]:  # An empty image id means that the visit has no scan.
            return False
        return not (session and session.scans[scan.path] and people.subjects[row].person.key in has_visits)

    matches = []
    for row, scans in enumerate(own):
        fitting = [scan for scan in scans if fits(row, scan)]
        spans = not (session or (image and image.is_in_paths)) and _one_per_session(fitting)
        paths = [folder / scan.path for scan in fitting]
        matches.append(Match(paths, session.rows[row] if session else "", spans))
    return matches


def key_columns(sheet: Sheet) -> tuple[list[Column], list[Column]]:
    """The columns of image ids, and those of sessions: first by title, then by cells such as ses-2.

    The title SES is not enough, since it also means socio-economic status.
    """
    filled = [column for column in sheet.columns if any(column.values)]
    by_cells = [column for column in filled if all(map(has_session, filter(None, column.values)))]
    return [*sheet.find_all(*_IMAGE_COLUMNS)], [*sheet.find_all(*_SESSION_COLUMNS), *by_cells]


def _parsed_keys(sheet: Sheet, subjects: list[Subject]) -> tuple[list[list[str]], list[list[str]]]:
    """The canonical keys in each column of image ids, and in each of sessions, in order of preference."""
    images: list[list[str]] = []
    sessions = [[subject.session for subject in subjects]] * any(subject.session for subject in subjects)
    image_columns, session_columns = key_columns(sheet)
    for column in image_columns + session_columns:
        has_sessions = any(parse_subject(cell).session for cell in column.values)
        if column in image_columns and not has_sessions:  # OASIS has image ids such as OAS2_0001_MR2.
            images.append(list(map(image_key, column.values)))
        else:
            sessions.append([parse_subject(c).session or session_key(c) for c in column.values])
    return images, sessions


def _best_key(
    columns: list[list[str]],
    own: list[list[Scan]],
    stated: Callable[[Scan], set[str]],
    parse: Callable[[str], str],
) -> _Key | None:
    """The first column with a value that occurs in a path of the same row's person, or else the first."""
    scans = {scan.path: scan for each in own for scan in each}
    keys = []
    for rows in columns:
        listed = set(rows) - {""}
        shown = {path: stated(scan) or set(map(parse, scan.tags)) & listed for path, scan in scans.items()}
        keys.append(_Key(rows, shown, any(shown.values())))
        if any(value in shown[scan.path] for value, each in zip(rows, own, strict=True) for scan in each):
            return keys[-1]
    return keys[0] if keys else None


def _one_per_session(scans: list[Scan]) -> bool:
    sessions = [session for scan in scans for session in scan.sessions]
    return len(scans) > 1 and all(scan.sessions for scan in scans) and len(set(sessions)) == len(sessions)


def _scans_by_person(
    paths: list[ScanPath], people: People, is_listed: Callable[[str], bool]
) -> dict[str, list[Scan]]:
    spellings = {subject.person.key: subject.spelling for subject in people.subjects if subject.person.key}
    stated = {mention.person for path in paths for _, mention in path.stated}
    table_keys = {key: key for key in spellings} | _numbered_people(stated, people)
    found = [
        [each for each in path.stated if each[1].person.key in table_keys]
        + path.plain_ids(spellings, is_listed)
        for path in paths
    ]
    if not any(mentions and path.prefixed_id for path, mentions in zip(paths, found, strict=True)):
        # In P1/scan_2.nii the number counts scans. Without such a path, scan_2.nii belongs to person 2.
        for path, mentions in zip(paths, found, strict=True):
            if path.prefixed_id and path.prefixed_id.person.key in spellings:
                mentions.append((len(path.parts) - 1, path.prefixed_id))
    scans_of = collections.defaultdict(list)
    for path, mentions in zip(paths, found, strict=True):
        owners = {table_keys[mention.person.key] for _, mention in mentions}
        if len(owners) > 1 or (owners and path.is_contradictory):
            names = " and ".join(sorted(spellings[owner] for owner in owners))
            cause = f"is named for {names}" if len(owners) > 1 else "names two people or two sessions"
            raise ValueError(f"The scan {path.path} {cause}. Rename it, or add a column `path`.")
        if owners:
            scans_of[owners.pop()].append(parse_scan(path, mentions))
    return scans_of


def _numbered_people(stated: set[Person], people: People) -> dict[str, str]:
    """Maps the keys of the paths' ids to the table's bare numbers, as 002_S_0295 to 295 and sub-01 to 1.

    That needs one numbering: that of the study which the column's title implies, or the folder's only one.
    """
    numbered = {person for person in stated if person.number is not None}
    numbered = {person for person in numbered if person.study == people.study} or numbered
    studies = {person.study for person in numbered}
    if studies == {None}:
        width = min(len(person.key) for person in numbered)
        if any(person.key != str(person.number).zfill(width) for person in numbered):
            return {}
    elif len(studies) != 1 or (studies != {people.study} and (people.study or people.is_row_number)):
        return {}

    listed = {subject.person for subject in people.subjects}
    # A label such as sub-05 is not a number within a study.
    usable = {each.person for each in people.subjects if each.is_bare_number or studies == {None}}
    groups: dict[int | None, tuple[list[str], list[str]]] = collections.defaultdict(lambda: ([], []))
    for person in usable - stated:
        if not person.study:
            groups[person.number][0].append(person.key)
    for person in numbered - listed:
        groups[person.number][1].append(person.key)
    for number, (in_table, in_paths) in groups.items():
        if in_table and in_paths and len(in_table + in_paths) > 2:
            raise ValueError(
                f"{people.title} {number} fits several people in the table or among the scans. "
                "Write their ids in full, or add a column `path`."
            )
    return {in_paths[0]: in_table[0] for in_table, in_paths in groups.values() if in_table and in_paths}
