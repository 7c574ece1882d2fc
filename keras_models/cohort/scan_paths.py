"""Parses the path of a scan into its person, session and image id."""

import re
from collections.abc import Callable, Container, Iterator
from pathlib import PurePath
from typing import NamedTuple

from nibabel.filename_parser import splitext_addext

from keras_models.cohort import conventions
from keras_models.cohort.conventions import Mention
from keras_models.tables.sheet import folded

# What may follow an id in a name of no known convention, beside a session or an image id.
_SCAN_WORDS = {"t1", "t1w", "mprage", "mpr", "spgr", "mr", "mri", "anat", "struct", "structural"}
_SCAN_WORDS |= {"scan", "image", "img", "head", "brain", "raw", "orig", "defaced", "stripped", "3dt1"}
_DATE = re.compile(r"(19|20)\d\d-\d\d-\d\d(?!\d)")


class ScanPath:
    """A path under the folder of scans.

    Attributes:
        stated: the people that it names by a convention, each with the index of its path component.
        prefixed_id: the id after a word such as `scan` or `T1` in its name, if it has no other id.
        is_contradictory: whether one convention names two people or two sessions in it.
    """

    def __init__(self, path: PurePath) -> None:
        self.path = path
        self.parts = [*map(folded, path.parts[:-1]), folded(splitext_addext(path.name)[0])]
        kinds = [self._find(conventions.study_ids), self._find(conventions.bids_ids)]
        if not any(kinds):  # OASIS-1 has a folder SUBJ_111, which is named for its voxel size.
            kinds = [self._find(conventions.numbered_ids)]
        self.stated = [each for kind in kinds for each in kind]
        first, *rest = conventions.words(self.parts[-1]) or [""]
        is_prefixed = first in _SCAN_WORDS and rest and not self.stated
        self.prefixed_id = Mention(conventions.labelled_person("_".join(rest)), "") if is_prefixed else None
        values: list[set[str]] = [{mention.person.key for _, mention in kind} for kind in kinds]
        values.append(set().union(*map(conventions.bids_sessions, self.parts)))
        self.is_contradictory = any(len(each) > 1 for each in values)

    def plain_ids(
        self, people: Container[str], is_listed: Callable[[str], bool]
    ) -> list[tuple[int, Mention]]:
        """The components that are one of these ids, alone or followed by a session or a word such as T1.

        `is_listed` recognises the table's own sessions and image ids, which may also follow an id.
        """
        found = []
        for index, part in enumerate(self.parts):
            words = conventions.words(part)
            for count in range(len(words), 0, -1):
                person, rest = conventions.labelled_person("_".join(words[:count])), words[count:]
                is_site_or_visit = self.stated and person.number is not None
                is_contrast = index > 0 and person.key in _SCAN_WORDS  # A table may have a person T1.
                is_year = count == 1 and _DATE.match(part)
                if person.key not in people or is_site_or_visit or is_contrast or is_year:
                    continue
                if not rest or _describes_scan(rest) or any(map(is_listed, [part, *_prefixes(rest)])):
                    found.append((index, Mention(person, _after_words(part, count))))
                    break
        return found

    def _find(self, parser: Callable[[str], Iterator[Mention]]) -> list[tuple[int, Mention]]:
        return [(index, mention) for index, part in enumerate(self.parts) for mention in parser(part)]


class Scan(NamedTuple):
    """The sessions and image ids in a scan's path."""

    path: PurePath
    sessions: set[str]
    images: set[str]
    tags: set[str]  # Texts that are a session or an image id only if the table lists them as one.


def parse_scan(path: ScanPath, mentions: list[tuple[int, Mention]]) -> Scan:
    """`mentions` locate the person's id, so that no part of it is taken for a session."""
    rests = {index: mention.rest for index, mention in mentions}
    sessions: set[str] = set()
    tags: set[str] = set()
    for index, part in enumerate(path.parts):
        text = rests.get(index, part)
        words = conventions.words(text)
        sessions |= conventions.stated_sessions(text)
        if index < min(rests):  # A number above the person's folder is no visit.
            tags |= set() if text.isdecimal() else {text}
            continue
        leading = [*_prefixes(words), part] if index in rests and words else [text]
        tags.update(leading, (word for word in words if not word.isdecimal()))
        if conventions.VISIT_CODE.fullmatch(leading[0]):
            sessions.add(conventions.session_key(leading[0]))
    person = mentions[0][1].person
    if person.key.startswith("OASIS1:") and "m0" in sessions:  # Clinica renames OASIS-1's MR1 to ses-M000.
        sessions.add("1")
    images = conventions.IMAGE_ID.findall("/".join(path.parts)) if person.study == "ADNI" else []
    return Scan(path.path, sessions, set(map(conventions.image_key, images)), tags)


def _describes_scan(words: list[str]) -> bool:
    is_session = any(map(conventions.SESSION.fullmatch, _prefixes(words)))
    return is_session or words[0] in _SCAN_WORDS or bool(conventions.VISIT_CODE.fullmatch(words[0]))


def _prefixes(words: list[str]) -> Iterator[str]:
    return ("_".join(words[:count]) for count in range(1, len(words) + 1))


def _after_words(text: str, count: int) -> str:
    return re.sub(r"[\W_]*[^\W_]+", "", text, count=count)
