"""The column that tells people apart, and the signs that it numbers rows or scans instead."""

import re
from collections.abc import Container
from typing import NamedTuple

from keras_models.cohort import conventions
from keras_models.cohort.cohort import Record
from keras_models.cohort.conventions import Person, Subject
from keras_models.cohort.sheet import Sheet, folded, is_missing, plain

# ADNI's tables have an ID too, which numbers the rows. So it comes last.
SUBJECT_COLUMNS = (
    "participant_id",
    "PTID",
    "Subject ID",
    "OASISID",
    "SUB_ID",
    "IXI_ID",
    "Subject",
    "RID",
    "ID",
)
SUBJECT_ADVICE = "Name the column that tells people apart with --subject."

_STUDY_OF_COLUMN = {"rid": "ADNI", "ixiid": "IXI"}
_ID_WORD = "(id|no|nr|num|number|code|name|key|#)"
_PERSON_TITLE = re.compile(
    rf"(participant|subject|subj|patient|pat|person|individual|proband|volunteer){_ID_WORD}?"
    "|pid|ptid|rid|mrn"
)
_ID_TITLE = re.compile(rf".*{_ID_WORD}|case|who")
_GROUP_TITLE = re.compile("site|center|centre|scanner|group")
_NUMBER_OR_DATE = re.compile(r"[\d\W]+")
# A column that is not named for people looks like them if it has this many values, and one per so many rows.
_MIN_PEOPLE, _MAX_ROWS_PER_PERSON = 6, 10


class People(NamedTuple):
    title: str
    column: int
    subjects: list[Subject]  # For each row. A missing one has an empty key.

    @property
    def study(self) -> str | None:
        """The study whose numbers the column holds, if its name tells."""
        return _STUDY_OF_COLUMN.get(plain(self.title))

    @property
    def counts_rows(self) -> bool:
        """Whether it holds each number from 0 or 1 once, in any order."""
        numbers = [subject.person.number for subject in self.subjects if subject.is_bare_number]
        return any(set(numbers) == set(range(start, start + len(self.subjects))) for start in (0, 1))


def read_people(sheet: Sheet, column: int) -> People:
    cells = ("" if is_missing(cell) else cell for cell in sheet.cells(column))
    return People(sheet.header[column], column, list(map(conventions.parse_subject, cells)))


def check_other_columns(sheet: Sheet, people: People, ignored: Container[int | None]) -> None:
    """Refuses the subject column if another, which looks like people, repeats among its different ids.

    The ids may then number the rows, and would let a person onto both sides of a split.
    """
    if all(subject.person.study for subject in people.subjects if subject.person.key):
        return
    is_doubtful = people.counts_rows or plain(people.title) == "id"
    for column, title in enumerate(sheet.header):
        if column == people.column or column in ignored or _GROUP_TITLE.match(plain(title)):
            continue
        pairs = zip(people.subjects, sheet.cells(column), strict=True)
        cell_of = {each.person.key: cell for each, cell in pairs if each.person.key and not is_missing(cell)}
        values = set(map(folded, cell_of.values()))
        # Two values are an answer, such as yes or no for `amyloid`.
        is_varied = len(values) > 2 and len(values) * _MAX_ROWS_PER_PERSON >= len(cell_of)
        are_names = len(values) >= _MIN_PEOPLE and not any(map(_NUMBER_OR_DATE.fullmatch, values))
        may_be_people = is_doubtful and is_varied and (are_names or _ID_TITLE.fullmatch(plain(title)))
        if 1 < len(values) < len(cell_of) and (may_be_people or _PERSON_TITLE.fullmatch(plain(title))):
            raise ValueError(
                f"{title} repeats in rows that differ in {people.title}, so {people.title} may number the "
                f"rows and not the people. {SUBJECT_ADVICE}"
            )


def check_file_names(records: list[Record], people: People) -> None:
    """Refuses file names that give one person two ids, or that are of another person than their row."""
    firsts: dict[str, Record] = {}
    for record in records:
        name = folded(record.scan.name)
        mention = next(conventions.study_ids(name), None) or next(conventions.bids_ids(name), None)
        if mention is None:
            continue
        first = firsts.setdefault(mention.person.key, record)
        if first.person != record.person:
            raise ValueError(
                f"Lines {first.line} and {record.line} differ in {people.title}, but {first.scan.name} and "
                f"{record.scan.name} are named for one person. {SUBJECT_ADVICE}"
            )
        if _is_another(mention.person, record.person):
            raise ValueError(
                f"Line {record.line} is of {record.person}, but its scan {record.scan} is named for another "
                "person. Correct it, or confirm the column with --subject."
            )


def _is_another(named: Person, spelling: str) -> bool:
    """Only ids of one convention can be compared."""
    listed = conventions.parse_subject(spelling).person
    if named.study != listed.study or named == listed:
        return False
    is_only_padded = named.number is not None and named.number == listed.number
    return bool(named.study) or (folded(spelling).startswith("sub-") and not is_only_padded)
