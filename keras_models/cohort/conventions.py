"""How ids, visits and image numbers show in tables and in the paths of scans.

Names are compared as whole words, in any letter case, so that subject 1 never matches subject 10.
"""

import itertools
import re
from collections.abc import Container
from pathlib import PurePath

from keras_models.cohort.sheet import folded

Words = tuple[str, ...]

_SUBJECT_WORDS = ("subject", "subj", "sub", "participant", "patient")
_VISIT_WORDS = ("session", "ses", "visit", "v", "mr", "timepoint", "tp")
_COUNTERS = (*_VISIT_WORDS, "run", "mpr", "echo", "site")  # A number after one of these is no subject.
_JOINED = re.compile(rf"(?<![^\W_])({'|'.join(_SUBJECT_WORDS + _VISIT_WORDS)})(?=\d)")
_SESSION = re.compile(r"(?<=.)[_-](MR\d+|MR_d\d+|ses-\w+)$", re.IGNORECASE)  # OASIS-1, OASIS-3 and BIDS.
_STUDY_ID = re.compile(r"(?<![^\W_])(sub-[^\W_]+|\d{3}_S_\d{4}|OAS\d_?\d{4})(?=_)")  # BIDS, ADNI and OASIS.


def words(text: str) -> Words:
    """
    >>> words("Subject01/OAS1_0001_MR2.nii")
    ('subject', '01', 'oas1', '0001', 'mr', '2', 'nii')
    """
    return tuple(re.findall(r"[^\W_]+", _JOINED.sub(r"\1 ", folded(text))))


def without_session(subject: str) -> str:
    """
    >>> without_session("OAS1_0001_MR2")
    'OAS1_0001'
    """
    return _SESSION.sub("", subject)


def person_key(subject: str) -> Words:
    """What the spellings of one person's id share.

    >>> person_key("sub-01") == person_key("01") == person_key("SUB_01_ses-2") != person_key("1")
    True
    """
    return _without_prefix(words(without_session(subject)), _SUBJECT_WORDS)


def study_id(scan: PurePath) -> str | None:
    """The person in a file name of a known study.

    >>> study_id(Path("ADNI_002_S_0295_MR_I45108.nii")), study_id(Path("brain.nii"))
    ('002_S_0295', None)
    """
    match = _STUDY_ID.search(scan.name)
    return match[0] if match else None


def owner(path: PurePath, people: Container[Words]) -> Words | None:
    """The person whose key comes first in `path`, and of two that start together the longer.

    After a word such as `sub` only that place counts. Elsewhere, an id that is a bare number must be the
    path's first number, since later ones tend to count visits.
    """
    parts = [words(part) for part in path.parts]
    places = [(part, start) for part in parts for start in range(len(part))]
    marked = [(part, start) for part, start in places if start and part[start - 1] in _SUBJECT_WORDS]
    after_number = False
    for part, start in marked or places:
        is_number = part[start].isdecimal()
        is_counter = start > 0 and part[start - 1] in _COUNTERS
        shortest = 2 if is_number and (after_number or is_counter) else 1
        for stop in range(len(part), start + shortest - 1, -1):
            if part[start:stop] in people:
                return part[start:stop]
        after_number |= is_number and not is_counter
    return None


def shows_image(path: Words, person: Words, cell: str) -> bool:
    """Whether a path has this image id. ADNI writes it with or without its I."""
    if cell.isdecimal():
        return f"i{cell}" in path or cell in _beside(path, person)
    return _holds(path, words(cell))


def shows_visit(path: Words, person: Words, cell: str) -> bool:
    """Whether a path has this visit. A number must follow the person, or a word such as `ses` or `MR`."""
    key, rest = _without_prefix(words(cell), _VISIT_WORDS), _beside(path, person)
    if len(key) != 1 or not key[0].isdecimal():
        return _holds(rest, key)
    return any(
        before in ("", *_VISIT_WORDS) and word.lstrip("0") == key[0].lstrip("0") and word.isdecimal()
        for before, word in itertools.pairwise(rest)
    )


def _beside(path: Words, person: Words) -> Words:
    """The path with an empty word for the person's id, whose digits might pass for something else."""
    start = next((start for start in range(len(path)) if path[start : start + len(person)] == person), 0)
    return (*path[:start], "", *path[start + len(person) :])


def _holds(path: Words, key: Words) -> bool:
    return any(path[start : start + len(key)] == key for start in range(len(path)))


def _without_prefix(key: Words, prefixes: Container[str]) -> Words:
    return key[1:] if len(key) > 1 and key[0] in prefixes else key
