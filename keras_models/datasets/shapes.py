"""Collections of meshes and point clouds: checked once, and then kept on disk as pools of points."""

import contextlib
import dataclasses
import logging
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from scipy.spatial import KDTree

import tf_spline
from keras_models.datasets import holdout
from keras_models.datasets.class_folders import ClassFolders
from keras_models.datasets.split_folders import find_split
from keras_models.datasets.splits import Split
from keras_models.datasets.surfaces import Labels, Pool, point_pool, read_surface
from keras_models.progress import progress_bar
from tf_spline.io import Shape
from tf_spline.storage import digest

LabelReader = Callable[[Path, Shape], Labels]

TABLE_SUFFIXES = (".txt", ".csv")
_MAX_LISTED_ERRORS = 10
_KEY_DIGITS = 12
_COPY_TOLERANCE = 3e-5  # Relative to a shape's radius. Saving with six digits changes a signature less.
_QUANTILES = np.linspace(0, 1, 9)

log = logging.getLogger(__name__)


class PoolStore:
    """Pools of points in a temporary file, so that memory does not grow with their number."""

    _ROW = np.dtype([("point", np.float16, 3), ("label", np.int32)])

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._ends = file, [0]

    @classmethod
    @contextlib.contextmanager
    def temporary(cls) -> Iterator["PoolStore"]:
        with tempfile.TemporaryFile() as file:
            yield cls(file)

    def append(self, pool: Pool) -> None:
        rows = np.empty(len(pool.points), self._ROW)
        rows["point"], rows["label"] = pool.points, 0 if pool.labels is None else pool.labels
        self._ends.append(self._ends[-1] + self._file.write(rows.tobytes()))
        self._file.flush()

    def __getitem__(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns a pool's points and labels. Several threads may read at once."""
        start, end = self._ends[number : number + 2]
        rows = np.frombuffer(os.pread(self._file.fileno(), end - start, start), self._ROW)
        return rows["point"].astype(np.float32), rows["label"]


class Summary(NamedTuple):
    """What is kept in memory of each file."""

    key: str  # Its `geometry_key`.
    label_digest: str
    signature: np.ndarray  # Nearly equal for copies in another format, place, unit or rotation.
    orientation: np.ndarray  # The same for each axis, by row, which a rotation changes.
    label_values: np.ndarray
    per_face: bool


@dataclasses.dataclass(frozen=True)
class ShapeSet:
    """Checked shapes. The pools and the summaries are in the order of `folders.files`."""

    folders: ClassFolders
    pools: PoolStore
    summaries: list[Summary]
    read_labels: LabelReader | None

    def content(self) -> tuple:
        """What identifies the data, wherever its files lie."""
        folders, digests = self.folders, [(each.key, each.label_digest) for each in self.summaries]
        return folders.labels, folders.groups, folders.sides, digests

    def record(self, split: Split) -> dict[str, list[str]]:
        """The entry of metrics.json by which `evaluate` recognises training shapes."""
        return {"train_digests": [self.summaries[row].key for row in split.train]}

    def split(self, seed: int, axes: list[int]) -> Split:
        """Keeps copies on one side. A rotated copy counts as one, unless it differs along these `axes`."""
        signatures = [np.r_[each.signature, each.orientation[axes].ravel()] for each in self.summaries]
        try:
            return holdout.hold_out(self.folders, _first_copies(np.array(signatures)), seed)
        except ValueError:
            split = holdout.hold_out(self.folders, [each.key for each in self.summaries], seed)
            log.warning(
                "Too few shapes differ in more than position, size and rotation to hold out new ones. "
                "The test set has such copies of training shapes, which inflates the scores."
            )
            return split


@contextlib.contextmanager
def shape_set(
    folders: ClassFolders, pool_size: int, read_labels: LabelReader | None = None
) -> Iterator[ShapeSet]:
    """Reads every file, and names all bad ones in one error."""
    with PoolStore.temporary() as pools:
        summaries = []
        for shape, labels in read_all(folders.files, read_labels, "Reading"):
            pools.append(point_pool(shape, pool_size, labels))
            summaries.append(_summary(shape, labels))
        yield ShapeSet(folders, pools, summaries, read_labels)


def read_all(
    files: Sequence[Path], read_labels: LabelReader | None, description: str
) -> Iterator[tuple[Shape, Labels | None]]:
    """Yields each file's shape and labels. After a bad file, it only checks the others, and then raises."""
    errors = []
    for file in progress_bar(files, description):
        try:
            shape = read_surface(file)
            labels = read_labels(file, shape) if read_labels else None
        except ValueError as error:
            errors.append(str(error))
        if not errors:
            yield shape, labels
    if errors:
        causes = "\n".join(errors[:_MAX_LISTED_ERRORS])
        raise ValueError(f"{len(errors):,} of {len(files):,} files cannot be used:\n{causes}")


def shape_files(files: Sequence[Path], source: Path, tables: bool = False) -> list[Path]:
    """The meshes and clouds among `files`. Without any, `tables` takes `.txt` and `.csv` files for clouds."""
    found = list(filter(tf_spline.io.is_mesh_file, files))
    if tables and not found:
        found = [file for file in files if file.suffix.lower() in TABLE_SUFFIXES]
    if not found:
        raise ValueError(f"{source} holds no mesh or point cloud: {', '.join(tf_spline.io.MESH_SUFFIXES)}.")
    return found


def split_folders(files: Sequence[Path]) -> ClassFolders:
    """Files without class folders, as one class. Folders such as `train` and `test` give their sides."""
    root = Path(os.path.commonpath([file.parent for file in files]))
    paths = [file.parent.relative_to(root).parts for file in files]
    placements = find_split(set(paths))
    for file, path in zip(files, paths, strict=True):
        if placements and path not in placements:
            raise ValueError(f"{file} is on no side of the split. Move it into a training or a test folder.")
    sides = [placements[path].side for path in paths] if placements else None
    return ClassFolders(root, list(files), np.zeros(len(files), int), ["shapes"], [""] * len(files), sides)


def geometry_key(shape: Shape) -> str:
    """A short digest of a shape's vertices and faces."""
    return digest(shape.vertices, shape.faces)[:_KEY_DIGITS]


def _summary(shape: Shape, labels: Labels | None) -> Summary:
    # The centres of the faces do not depend on seams, nor on the order of anything.
    points = shape.vertices[shape.faces].mean(axis=1) if len(shape.faces) > 1 else shape.vertices
    centred = points - points.mean(axis=0)
    centred /= np.sqrt(np.square(centred).sum(axis=1).mean()) or 1
    covariance = centred.T @ centred / len(centred)
    radii = np.quantile(np.linalg.norm(centred, axis=1), _QUANTILES)
    return Summary(
        geometry_key(shape),
        digest(labels),
        np.r_[radii, np.linalg.eigvalsh(covariance)],
        np.quantile(centred, _QUANTILES, axis=0).T,
        np.unique(labels.values if labels else []),
        bool(labels and labels.per_face),
    )


def _first_copies(signatures: np.ndarray) -> list[int]:
    """For each row, the first row that is equal to it within the tolerance."""
    tree, firsts = KDTree(signatures), np.full(len(signatures), -1)
    for row, signature in enumerate(signatures):
        if firsts[row] < 0:
            copies = np.array(tree.query_ball_point(signature, _COPY_TOLERANCE, p=np.inf))
            firsts[copies[firsts[copies] < 0]] = row
    return firsts.tolist()
