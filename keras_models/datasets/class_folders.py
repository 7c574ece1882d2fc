"""Derives labels, groups and a given split from the folder structure of a data set, for any file type."""

import collections
import dataclasses
import os
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from keras_models.datasets.split_folders import Folders, find_split, parse_split_name

# A class's only sub-folder, if it has such a name, is a wrapper and not a group.
_CONTAINERS = {"data", "files", "image", "images", "img", "imgs", "photos", "pictures", "samples"}
_CONTAINERS |= {"jpeg", "jpg", "png", "tif", "tiff"}


@dataclasses.dataclass(frozen=True)
class ClassFolders:
    """Labelled files. Each list has an entry per file, except `classes`."""

    root: Path
    files: list[Path]
    labels: np.ndarray  # Indices into `classes`.
    classes: list[str]
    groups: list[str]  # The sub-folder of the class, such as a person's, or "".
    sides: list[str] | None  # "train", "validation" or "test", if the folders give a split.

    def name(self, row: int) -> str:
        """A file's path from the root."""
        return str(self.files[row].relative_to(self.root))


def class_folders(files: Sequence[Path], source: Path | str, known: Collection[str] = ()) -> ClassFolders:
    """Labels `files` by their class folders, and leaves out those in none. Errors name `source`.

    With the `known` classes of a run, the files are only to be scored, so they may all be of one class.
    """
    root = Path(os.path.commonpath([file.parent for file in files]))
    if name := _only_class(files, source, known):
        return ClassFolders(root, list(files), np.zeros(len(files), int), [name], [""] * len(files), None)
    paths = {folder: folder.relative_to(root).parts for folder in {file.parent for file in files}}
    placements = find_split(set(paths.values()))
    sides = {folder: placements[path].side for folder, path in paths.items() if path in placements}
    inside = _from_class_level({folder: placements[paths[folder]].folders for folder in sides} or paths)
    if len({path[0] for path in inside.values()}) < 2:
        raise ValueError(f"{source} must hold a folder for each of at least 2 classes.")
    if sides:
        _check_none_outside(paths, sides)
        inside = inside if known else _with_training_spellings(inside, sides, source)
    else:
        _check_no_split_is_a_class(inside, source)

    kept = [file for file in files if file.parent in inside]
    classes, labels = np.unique([inside[file.parent][0] for file in kept], return_inverse=True)
    groups, given = _groups(inside), [sides.get(file.parent, "train") for file in kept]
    split = given if len(set(given)) > 1 else None
    return ClassFolders(root, kept, labels, classes.tolist(), [groups[file.parent] for file in kept], split)


def _only_class(files: Sequence[Path], source: Path | str, known: Collection[str]) -> str | None:
    """The known class that every file lies under, if no path from `source` down names another."""
    names, top = {name.casefold() for name in known}, Path(source).absolute().parent
    paths = (Path(os.path.relpath(folder, top)).parts for folder in {file.parent for file in files})
    found = {frozenset(part for part in path if part.casefold() in names) for path in paths}
    return min(found.pop()) if [len(each) for each in found] == [1] else None


def _from_class_level(paths: dict[Path, Folders]) -> dict[Path, Folders]:
    """Drops the levels that all paths share, which archives often add, and the paths that end in them."""
    paths = {folder: path for folder, path in paths.items() if path}
    if len({path[0] for path in paths.values()}) == 1:
        return _from_class_level({folder: path[1:] for folder, path in paths.items()})
    return paths


def _groups(paths: dict[Path, Folders]) -> dict[Path, str]:
    """The first sub-folder below each class. Equal names are one group, since a person may span classes."""
    below = collections.defaultdict(set)
    for path in paths.values():
        below[path[0]].add(path[1].casefold() if path[1:] else "")
    wrapped = {
        name for name, subs in below.items() if len(subs) == 1 and subs <= {*_CONTAINERS, name.casefold()}
    }
    return {folder: "".join(path[1 + (path[0] in wrapped) :][:1]) for folder, path in paths.items()}


def _check_none_outside(paths: dict[Path, Folders], sides: dict[Path, str]) -> None:
    """Where the split lies below the classes, skipping what is outside it could lose a class."""
    tops = {paths[folder][0] for folder in sides}
    if len(tops) > 1 and not all(map(parse_split_name, tops)):
        for folder in sorted(paths.keys() - sides.keys()):
            if paths[folder]:
                raise ValueError(
                    f"The files in {folder} are on no side of the split, unlike those in {min(sides)}. "
                    "Move them into a training or a test folder."
                )


def _with_training_spellings(
    paths: dict[Path, Folders], sides: dict[Path, str], source: Path | str
) -> dict[Path, Folders]:
    """Matches `test/cat` with `train/Cat`. A held-out class that is not trained on is an error."""
    trained = {path[0] for folder, path in paths.items() if sides[folder] == "train"}
    if not trained:
        raise ValueError(f"{source} has the held-out folder {min(paths)}, but no training folder of classes.")
    spellings = {name.casefold(): name for name in sorted(trained)}
    matched = {}
    for folder, (name, *below) in sorted(paths.items()):
        if name.casefold() not in spellings:
            raise ValueError(f"The class {name} of {folder} has no training folder.")
        matched[folder] = (name if name in trained else spellings[name.casefold()], *below)
    return matched


def _check_no_split_is_a_class(paths: dict[Path, Folders], source: Path | str) -> None:
    """`train/` beside `car/` is a class. With folders of its own, it may be half of a split."""
    nested = sorted({path[0] for path in paths.values() if path[1:]})
    splits = {name: split for name in nested if (split := parse_split_name(name))}
    has_two_sides = len({split.side for split in splits.values()}) > 1
    for name, split in splits.items():
        if has_two_sides or not split.rest:
            raise ValueError(
                f"The folder {name} in {source} may be a class or one side of a split. "
                "Rename it if it is a class. Otherwise use it alone, or name the other side to match."
            )
