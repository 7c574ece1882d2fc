"""Parsers for the ids of BIDS, ADNI, Clinica, OASIS, ABIDE and IXI, in table cells and in file names.

Each returns a canonical key, which all spellings of one person, session or image share.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from keras_models.tables.numbers import without_number_format
from keras_models.tables.sheet import folded

_START, _END = r"(?<![^\W_])", r"(?![^\W_])"  # Unlike \b, these take an underscore for a boundary.
_ABIDE_SITES = "caltech|cmu|kki|leuven|maxmun|nyu|ohsu|olin|pitt|sbl|sdsu|stanford|trinity|ucla|um|usm|yale"
# Clinica writes the same ids without underscores, as in sub-ADNI002S0295 and sub-OASIS10001.
_STUDIES = {
    "ADNI": re.compile(r"(?<!\d)(?P<group>\d{3})([_ -]?)s\2(?P<number>\d{4,5})(?!\d)"),
    "OASIS": re.compile(r"oas(?:is)?(?P<group>[1-4])[_-]?(?P<number>\d{4})(?!\d)"),
    "IXI": re.compile(r"ixi(?P<group>)[_-]?(?P<number>\d{3})(?!\d)(?:-(?:guys|hh|iop)-\d+)?"),
}
_ABIDE_SITE = rf"(?:abide|{_ABIDE_SITES})(?:_?[a-d12])?_?"
_ABIDE = re.compile(rf"(?:sub-)?(?:{_ABIDE_SITE}(?:00)?|00)([235]\d{{4}}){_END}")
_SUBJECT_WORD = r"(?:subject|subj|sub|participant)"  # Not `patient`, since patient01 is not control01.
_LABEL_END = r"(?=$|[_.][^\W\d_])"  # In sub-1_2 the label is not 1.
_BIDS_SUBJECT = re.compile(rf"{_START}sub-([^\W_]+){_LABEL_END}")
_NUMBERED_SUBJECT = re.compile(rf"{_START}(?:{_SUBJECT_WORD}|patient)[_ -]?(\d+){_LABEL_END}")

_SESSION_WORD = r"(?:session|sess|ses|visit|timepoint|tp)"
_BIDS_SESSION = re.compile(rf"{_START}sess?-([^\W_]+)")  # OASIS-3 writes both.
# ABIDE's session_1, the MR1 of OASIS-1 and OASIS-2, and OASIS-3's days from entry.
_NUMBERED_SESSION = re.compile(rf"{_START}({_SESSION_WORD}[_ -]?\d+|mr\d+|d\d{{4}}){_END}")
_SESSION_SUFFIX = re.compile(r"(?<=.)[_-](MR\d+|MR_d\d+|sess?-\w+)$", re.IGNORECASE)
SESSION = re.compile(rf"{_SESSION_WORD}_[^_]+|{_NUMBERED_SESSION.pattern}")  # Words joined by underscores.
VISIT_CODE = re.compile(r"bl|sc|baseline|[mv]\d+")  # ADNI's.
IMAGE_ID = re.compile(rf"{_START}i(\d+){_END}")  # ADNI's.


class Person(NamedTuple):
    key: str
    study: str | None = None
    number: int | None = None  # Within the study, such as ADNI's RID.


class Mention(NamedTuple):
    """A person's id within a name, and the text that follows it."""

    person: Person
    rest: str


class Subject(NamedTuple):
    """A cell that names a person, and perhaps one of their sessions."""

    person: Person
    spelling: str  # The cell without its session.
    session: str

    @property
    def is_bare_number(self) -> bool:
        return self.spelling.isdecimal()


def parse_subject(cell: str) -> Subject:
    """
    >>> subject = parse_subject("OAS1_0001_MR2")
    >>> subject.spelling, subject.session, subject.person == parse_subject("sub-OASIS10001").person
    ('OAS1_0001', '2', True)
    """
    cell = without_number_format(cell)
    spelling = _SESSION_SUFFIX.sub("", cell)
    if mention := next(study_ids(folded(cell)), None):
        person, rest = mention
    else:
        person, rest = labelled_person(spelling), folded(cell.removeprefix(spelling))
    return Subject(person, spelling, min(stated_sessions(rest), default=""))


def labelled_person(label: str) -> Person:
    """The person with an id of no known study. Leading zeros count, but case and punctuation do not.

    >>> labelled_person("sub-01") == labelled_person("Subject01") != labelled_person("1")
    True
    """
    key = re.sub(rf"^(?:{_SUBJECT_WORD}(?:_|(?=\d)))+", "", "_".join(words(label)))
    return Person(key, None, int(key) if re.fullmatch(r"\d{1,18}", key) else None)


def study_ids(name: str) -> Iterator[Mention]:
    """The ids of ADNI, OASIS, IXI and ABIDE in a case-folded name."""
    for study, pattern in _STUDIES.items():
        for match in pattern.finditer(name):
            number = int(match["number"])
            yield Mention(Person(f"{study}{match['group']}:{number}", study, number), name[match.end() :])
    if abide := _ABIDE.match(name):  # Its tables leave out the site and the two zeros.
        yield Mention(labelled_person(abide[1]), name[abide.end() :])


def bids_ids(name: str) -> Iterator[Mention]:
    """The `sub-LABEL` entities in a case-folded name."""
    return (Mention(parse_subject(m[1]).person, name[m.end() :]) for m in _BIDS_SUBJECT.finditer(name))


def numbered_ids(name: str) -> Iterator[Mention]:
    """The ids such as `subject12` and `patient_12` in a case-folded name."""
    return (Mention(labelled_person(m[1]), name[m.end() :]) for m in _NUMBERED_SUBJECT.finditer(name))


def session_key(text: str) -> str:
    """
    >>> [session_key(text) for text in ("ses-M006", "m06", "bl", "MR2", "visit 02", "2.0")]
    ['m6', 'm6', 'm0', '2', '2', '2']
    """
    key = "_".join(words(without_number_format(text)))
    key = re.sub(rf"^(?:(?:{_SESSION_WORD}|mr|v)(?:_|(?=\d)))+", "", key)
    return "m0" if key in ("bl", "baseline") else re.sub(r"(?<!\d)0+(?=\d)", "", key)


def bids_sessions(name: str) -> set[str]:
    return set(map(session_key, _BIDS_SESSION.findall(name)))


def stated_sessions(name: str) -> set[str]:
    """The explicit sessions in a case-folded name, such as `ses-2` or `visit_2`."""
    return bids_sessions(name) or set(map(session_key, _NUMBERED_SESSION.findall(name)))


def has_session(cell: str) -> bool:
    """Whether a cell is a session such as ses-2, or an id with one, such as OAS30001_MR_d0129."""
    return bool(_BIDS_SESSION.fullmatch(folded(cell)) or parse_subject(cell).session)


def image_key(text: str) -> str:
    """
    >>> image_key("I45108") == image_key("45108") == image_key("45108.0")
    True
    """
    return re.sub(r"^i?0*(?=\d+$)", "", "_".join(words(without_number_format(text))))


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", folded(text))
