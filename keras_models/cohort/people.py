"""The subject id column, with checks that it identifies people and not rows or scans."""

import re
from collections.abc import Container

from keras_models.cohort import conventions
from keras_models.cohort.cohort import Record
from keras_models.cohort.conventions import Person
from keras_models.tables.sheet import Column, Sheet, folded, plain

SUBJECT_COLUMNS = ["participant_id", "PTID", "Subject ID", "OASISID", "SUB_ID", "IXI_ID", "Subject", "RID"]
SUBJECT_COLUMNS += ["ID"]  # The last resort: in ADNI's tables it numbers the rows.
SUBJECT_ADVICE = "Name the column of subject ids with --subject."

_STUDY_OF_COLUMN = {"rid": "ADNI", "ixiid": "IXI"}
_ID_WORD = "(id|no|nr|num|number|code|name|key|#)"
_PERSON_TITLE = re.compile(
    rf"(participant|subject|subj|patient|pat|person|individual|proband|volunteer){_ID_WORD}?"
    "|pid|ptid|rid|mrn"
)
_ID_TITLE = re.compile(rf".*{_ID_WORD}|case|who")
_GROUP_TITLE = re.compile("site|center|centre|scanner|group")
_NUMBER_OR_DATE = re.compile(r"[\d\W]+")
# Any other column may hold subject ids if it has this many values, and at least one per so many rows.
_MIN_PEOPLE, _MAX_ROWS_PER_PERSON = 6, 10


class People:
    """A parsed subject id column.

    Attributes:
        subjects: one per row. A missing one has an empty key.
        study: the study whose numbers the column holds, if its title implies one.
        is_row_number: whether it holds each number from 0 or 1 once, in any order.
    """

    def __init__(self, column: Column) -> None:
        self.title, self.subjects = column.title, list(map(conventions.parse_subject, column.values))
        self.study = _STUDY_OF_COLUMN.get(plain(self.title))
        numbers = {subject.person.number for subject in self.subjects if subject.is_bare_number}
        self.is_row_number = any(numbers == set(range(n, n + len(self.subjects))) for n in (0, 1))


def check_other_columns(sheet: Sheet, people: People, ignored: Container[Column | None]) -> None:
    """Refuses the subject column if another id-like column repeats in rows that it tells apart.

    Its ids may then be row numbers, which would leak a person from the training set into the test set.
    """
    if all(subject.person.study for subject in people.subjects if subject.person.key):
        return
    is_doubtful = people.is_row_number or plain(people.title) == "id"
    for column in sheet.columns:
        if column in ignored or _GROUP_TITLE.match(title := plain(column.title)):
            continue
        pairs = zip(people.subjects, column.values, strict=True)
        cell_of = {each.person.key: cell for each, cell in pairs if each.person.key and cell}
        values = set(map(folded, cell_of.values()))
        # Two values are a binary variable, such as yes or no for `amyloid`.
        is_varied = len(values) > 2 and len(values) * _MAX_ROWS_PER_PERSON >= len(cell_of)
        are_names = len(values) >= _MIN_PEOPLE and not any(map(_NUMBER_OR_DATE.fullmatch, values))
        may_be_people = is_doubtful and is_varied and (are_names or _ID_TITLE.fullmatch(title))
        if 1 < len(values) < len(cell_of) and (may_be_people or _PERSON_TITLE.fullmatch(title)):
            raise ValueError(
                f"{column.title} repeats in rows that differ in {people.title}, so {people.title} may number "
                f"the rows and not the people. {SUBJECT_ADVICE}"
            )


def check_file_names(records: list[Record], people: People) -> None:
    """Refuses file names that give one person two ids, or that name another person than their row does."""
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
        if _is_other_person(mention.person, record.person):
            raise ValueError(
                f"Line {record.line} is for {record.person}, but its scan {record.scan} is named for another "
                "person. Correct it, or confirm the column with --subject."
            )


def _is_other_person(named: Person, spelling: str) -> bool:
    """Only ids of one convention can be compared."""
    listed = conventions.parse_subject(spelling).person
    if named.study != listed.study or named == listed:
        return False
    is_only_padded = named.number is not None and named.number == listed.number
    return bool(named.study) or (folded(spelling).startswith("sub-") and not is_only_padded)
