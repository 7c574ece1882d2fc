"""Recognises folders that are a data set's split, such as `train`, `Testing` or `seg_val`."""

import collections
import re
from collections.abc import Collection
from typing import NamedTuple

Folders = tuple[str, ...]  # The names on the path to a file, from the data set's root.

_SIDES = {
    "train": "train|training|trn",
    "validation": "val|valid|validate|validation|dev|eval|evaluation",
    "test": "test|tests|testing|tst|holdout",
}
_FILLER = "sets?|data|datasets?|images?|imgs?|split|folder|dir|files|samples"


class SplitName(NamedTuple):
    side: str  # "train", "validation" or "test"
    rest: str  # Its other words, such as the `cats` of `train_cats`.


class Placement(NamedTuple):
    side: str
    folders: Folders  # Without the split folder.


def parse_split_name(name: str) -> SplitName | None:
    """Returns the side of a split that a folder's name stands for, if any.

    >>> parse_split_name("TrainingSet"), parse_split_name("seg_val"), parse_split_name("invalid")
    (SplitName(side='train', rest=''), SplitName(side='validation', rest='seg'), None)
    """
    words = re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))
    for word in words:
        for side, spellings in _SIDES.items():
            if re.fullmatch(f"({spellings})({_FILLER})?", word, re.IGNORECASE):
                rest = [each for each in words if each != word and not re.fullmatch(_FILLER, each, re.I)]
                return SplitName(side, "_".join(rest))
    return None


def find_split(paths: Collection[Folders]) -> dict[Folders, Placement]:
    """Places each path that leads through a split folder. The result is empty if there is no split.

    The split is the topmost level with two sides that are named alike. So the classes `car` and `train`
    are not a split, and neither are `bullet_train` and `test_tube`.
    """
    for depth in range(max(map(len, paths))):
        folders = {path[depth] for path in paths if len(path) > depth}
        names = _split_names(folders)
        if names:
            return _placements([path for path in paths if names.keys() & path[depth:][:1]], depth, names)
    return {}


def _split_names(folders: set[str]) -> dict[str, SplitName]:
    names = {folder: name for folder in folders if (name := parse_split_name(folder))}
    sides = collections.defaultdict(set)
    for name in names.values():
        sides[name.rest.strip("_0123456789").casefold()].add(name.side)
    if all(len(each) < 2 for each in sides.values()):
        return {}
    # Other words are kept only where they tell folders apart, as in `train_cats` and `train_dogs`.
    rests = {name.rest.casefold() for name in names.values() if name.side == "train"}
    return {folder: name if len(rests) > 1 else name._replace(rest="") for folder, name in names.items()}


def _placements(paths: list[Folders], depth: int, names: dict[str, SplitName]) -> dict[Folders, Placement]:
    below = collections.defaultdict(set)
    for path in paths:
        below[path[: depth + 1]].add(path[depth + 1 : depth + 2])
    placements = {}
    for path in paths:
        side, rest = names[path[depth]]
        is_doubled = below[path[: depth + 1]] == {(path[depth],)}  # `train/train/`, as unpacking leaves it.
        inside = path[depth + 1 + is_doubled :]
        is_class = rest.strip("_0123456789") or not (depth or inside)
        placements[path] = Placement(side, (*path[:depth], *[rest] * bool(rest and is_class), *inside))
    return placements
