"""Collections of meshes in which vertex i is the same point of the body in every file."""

import collections
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tf_spline
from keras_models.datasets.files import data_files
from keras_models.datasets.splits import Split, consecutive_split
from tf_spline import storage

# Relative to a mesh's radius. Saving with six digits moves a vertex less, and another pose moves some more.
_COPY_TOLERANCE = 1e-4
_PROBED_VERTICES = 16
_FAR = 4  # A mesh this many radii from the origin is centred, since float32 collapses surveyed coordinates.


class Mesh(NamedTuple):
    """A mesh as its file has it, and the graph of its edges, in which seams are closed."""

    vertices: np.ndarray
    faces: np.ndarray
    graph: tf_spline.Graph  # With `positions`, and as `node_labels` the number of each node's first vertex.
    nodes: np.ndarray  # The node of each vertex.

    def digest(self) -> str:
        return storage.digest(self.vertices)[:16]


def read_registered_meshes(path: Path | str) -> dict[str, Mesh]:
    """Reads the meshes in a folder or an archive, and returns them by name, in name order."""
    with data_files(path) as files:
        meshes = {file.name: read_mesh_graph(file) for file in _mesh_files(files, path)}
    [(usual, _)] = collections.Counter(len(mesh.vertices) for mesh in meshes.values()).most_common(1)
    for name, mesh in meshes.items():
        if len(mesh.vertices) != usual:
            raise ValueError(
                f"{name} in {path} has {len(mesh.vertices)} vertices, where others have {usual}. "
                "All meshes must share one vertex numbering."
            )
    return meshes


def split_meshes(meshes: dict[str, Mesh]) -> Split:
    """The first 80% train. The others are the test set, and must not be copies of those.

    A copy may be in another format, place or unit, since the network sees none of these.
    """
    if len(meshes) < 2:
        raise ValueError(f"Training and testing need at least 2 meshes. Received: {list(meshes)}")
    names, cut = list(meshes), len(meshes) * 4 // 5
    shapes = [_normalized(mesh.vertices) for mesh in meshes.values()]
    # A few vertices rule out nearly all pairs.
    probed = np.linspace(0, len(shapes[0]) - 1, _PROBED_VERTICES, dtype=int)
    probes = np.stack([shape[probed] for shape in shapes])
    copies = []
    for test in range(cut, len(names)):
        for train in np.flatnonzero(_are_close(probes[:cut], probes[test])):
            if _are_close(shapes[train], shapes[test]):
                copies.append(f"{names[test]} is a copy of {names[train]}")
                break
    if copies:
        raise ValueError(
            f"{len(copies)} of the {len(names) - cut} test meshes would also be trained on: "
            f"{', '.join(copies[:5])}. Remove the copies."
        )
    return consecutive_split(np.arange(len(names)), train=cut, test=len(names) - cut)


def _normalized(vertices: np.ndarray) -> np.ndarray:
    centred = vertices - vertices.mean(axis=0)
    return (centred / (np.median(np.linalg.norm(centred, axis=1)) or 1)).astype(np.float32)


def _are_close(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first - second).max(axis=(-2, -1)) <= _COPY_TOLERANCE


def _mesh_files(files: list[Path], path: Path | str) -> list[Path]:
    files = [file for file in files if tf_spline.io.is_mesh_file(file)]
    folders = sorted({file.parent for file in files})
    # FAUST's download has raw scans beside its registrations.
    registrations = [folder for folder in folders if folder.name.lower() == "registrations"]
    if not folders:
        raise ValueError(f"{path} holds no mesh file, such as PLY, OBJ or OFF.")
    if len(registrations or folders) > 1:
        raise ValueError(f"The meshes must be in one folder, but are in {folders[0]} and {folders[1]}.")
    files = [file for file in files if file.parent == (registrations or folders)[0]]
    [(stem, copies)] = collections.Counter(file.stem for file in files).most_common(1)
    if copies > 1:
        raise ValueError(
            f"{path} holds the mesh {stem} in {copies} formats. Keep one, so that it counts once."
        )
    return files


def read_mesh_graph(file: Path) -> Mesh:
    """Reads one mesh, and makes the graph of its edges."""
    vertices, faces = tf_spline.io.read_mesh(file)
    if len(faces) == 0:
        raise ValueError(f"{file} has no faces, so its vertices have no neighbours.")
    points, closed_faces, nodes = tf_spline.data.merge_vertices(vertices, faces)
    centre = np.median(points, axis=0)
    is_far = np.abs(centre).max() > _FAR * np.median(np.linalg.norm(points - centre, axis=1))
    edges, labels = tf_spline.data.edges_from_faces(closed_faces), np.unique(nodes, return_index=True)[1]
    graph = tf_spline.Graph(edges, positions=points - centre * is_far, node_labels=labels)
    return Mesh(vertices, faces, graph, nodes)
