"""Finds and reads a shape's labels: one per vertex or per face, in a text file or in the shape's own."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_models.datasets.surfaces import Labels
from tf_spline.io import Shape

_SUFFIXES = (".txt", ".seg")
_MAX_LABEL = 2**31 - 1


class LabelFiles:
    """Matches `NAME.ply` with `NAME.txt` or `NAME.seg`, beside it or in a folder such as `labels`.

    Args:
        files: all files of a data set.
        shapes: those that hold shapes.
        per: `"vertex"` or `"face"`, which decides for a mesh that has as many vertices as faces.
    """

    def __init__(self, files: Sequence[Path], shapes: Sequence[Path], per: str | None = None) -> None:
        self._per = per
        self._labels = _by_stem([file for file in files if file.suffix.lower() in _SUFFIXES])
        self._shapes = _by_stem(shapes)

    def read(self, file: Path, shape: Shape) -> Labels:
        """Returns the labels of `shape`, which was read from `file`."""
        if source := self._find(file):
            labels = self._fit(_read_integers(source), source, shape, file)
        elif shape.labels is not None and (shape.face_labels is None or self._per != "face"):
            labels = Labels(shape.labels)
        elif shape.face_labels is not None:
            values = np.full(shape.num_polygons, -1)
            values[shape.polygon_index] = shape.face_labels
            labels = Labels(values, per_face=True)
        else:
            raise ValueError(
                f"{file} has no labels: there is no {file.stem}.txt or {file.stem}.seg, "
                "and it has no property named `label`."
            )
        if not 0 <= (largest := labels.values.max()) <= _MAX_LABEL:
            raise ValueError(f"The largest label of {file} is {largest}, but must be from 0 to {_MAX_LABEL}.")
        return labels

    def _find(self, file: Path) -> Path | None:
        stem = file.stem.casefold()
        candidates = _closest(self._labels[stem] + self._labels[file.name.casefold()], file)
        # `test/1.off` must not take the labels of `train/1.off` for lack of its own.
        candidates = [each for each in candidates if file in _closest([file, *self._shapes[stem]], each)]
        if len(candidates) > 1:
            raise ValueError(f"Both {candidates[0]} and {candidates[1]} could hold the labels of {file}.")
        return candidates[0] if candidates else None

    def _fit(self, values: np.ndarray, source: Path, shape: Shape, file: Path) -> Labels:
        vertices, faces = len(shape.vertices), shape.num_polygons
        if len(values) not in (vertices, faces):
            raise ValueError(
                f"{source} has {len(values):,} labels, but {file.name} has {vertices:,} vertices and "
                f"{faces:,} faces. It needs one label per vertex or one per face."
            )
        if vertices != faces:
            return Labels(values, per_face=len(values) == faces)
        if self._per is None:
            raise ValueError(
                f"{file} has {faces:,} vertices and as many faces, so the labels in {source.name} could be "
                "of either. Give --per vertex or --per face."
            )
        return Labels(values, per_face=self._per == "face")


def _by_stem(files: Sequence[Path]) -> dict[str, list[Path]]:
    by_stem = collections.defaultdict(list)
    for file in files:
        by_stem[file.stem.casefold()].append(file)
    return by_stem


def _closest(candidates: list[Path], file: Path) -> list[Path]:
    """The candidates whose folders differ in the fewest names from those of `file`."""
    distances = [len(set(each.parent.parts) ^ set(file.parent.parts)) for each in candidates]
    least = min(distances, default=0)
    return [each for each, distance in zip(candidates, distances, strict=True) if distance == least]


def _read_integers(file: Path) -> np.ndarray:
    """Reads numbers separated by white space or commas. `np.savetxt` writes integers as `1.0e+00`."""
    try:
        values = np.array(file.read_text("utf-8-sig").replace(",", " ").split(), np.float64)
    except ValueError as error:
        raise ValueError(f"Cannot read {file} as whole numbers, one per vertex or face: {error}") from None
    if not len(values):
        raise ValueError(f"{file} holds no labels.")
    if len(bad := values[~(np.abs(values) <= _MAX_LABEL) | (values != np.round(values))]):
        raise ValueError(f"{file} holds {bad[0]:g}, but labels are whole numbers of at most {_MAX_LABEL}.")
    return values.astype(np.int64)
