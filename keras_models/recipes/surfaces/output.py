"""`predict` for shapes: the table, and the coloured PLY files of `--out`."""

import collections
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_models import prediction
from keras_models.recipes.recipe import Rows
from tf_spline import io

REFERENCE_FILE = "reference.ply"  # In the folder of a correspondence run.


def rows(run: Path, paths: Sequence[Path], out: Path | None) -> Rows:
    """The table of `tf-spline predict`. With `out`, each shape is also written there."""
    predictor = prediction.Predictor(run)
    if out is None:
        return predictor.rows(paths)
    files = prediction.find_files(paths, predictor.suffixes)
    per_face, classes = predictor.metrics.get("per") == "face", predictor.metrics.get("classes", [])
    targets, reference = _targets(files, out), run / REFERENCE_FILE
    palette = io.position_colors(io.read_shape(reference).vertices) if reference.exists() else None

    def write(file: Path, labels: list, probabilities: np.ndarray) -> None:
        numbers = np.array(labels if predictor.per_node else [classes.index(labels[0])])
        _write(targets[file], io.read_shape(file), numbers, probabilities, per_face, palette)

    return predictor.rows(files, also=write)


def _targets(files: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Each file's path in `out`. It keeps the folders that tell files apart, and if need be its suffix."""
    sources = {file: file.parent.resolve() / file.name for file in files}
    root = os.path.commonpath([source.parent for source in sources.values()])
    stems = collections.Counter(source.with_suffix("") for source in set(sources.values()))
    targets = {}
    for file, source in sources.items():
        name = source.stem if stems[source.with_suffix("")] == 1 else source.name
        targets[file] = out / source.parent.relative_to(root) / f"{name}.ply"
    inputs = {file.resolve() for file in files}
    for target in filter(Path.exists, targets.values()):
        if target.resolve() in inputs or "probability" not in io.read_shape(target).vertex_properties:
            raise FileExistsError(
                f"--out would overwrite the input or other shape {target}. Choose another folder."
            )
    return targets


def _write(
    target: Path,
    shape: io.Shape,
    labels: np.ndarray,
    probabilities: np.ndarray,
    per_face: bool,
    palette: np.ndarray | None,
) -> None:
    """Writes a shape with the properties `label` and `probability`, and a colour for each label."""
    of_faces = None
    if per_face and len(shape.faces):
        labels, probabilities = labels[shape.polygon_index], probabilities[shape.polygon_index]
        of_faces = {"label": labels.astype(np.int32), "probability": probabilities.astype(np.float32)}
        # Many viewers show only the colours of vertices. Each takes one of its faces', or none.
        face = np.full(len(shape.vertices), -1)
        face[shape.faces] = np.arange(len(shape.faces))[:, None]
        labels, probabilities = np.append(labels, -1)[face], np.append(probabilities, 0)[face]
    labels, probabilities = (np.broadcast_to(each, len(shape.vertices)) for each in (labels, probabilities))
    target.parent.mkdir(parents=True, exist_ok=True)
    io.write_ply(
        target,
        shape.vertices,
        shape.faces,
        colors=io.label_colors(labels) if palette is None else palette[labels],
        face_colors=io.label_colors(of_faces["label"]) if of_faces else None,
        vertex_properties={"label": labels.astype(np.int32), "probability": probabilities.astype(np.float32)},
        face_properties=of_faces,
    )
