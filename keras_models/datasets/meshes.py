"""Collections of meshes in which vertex i is the same point of the body in every file."""

import collections
from pathlib import Path

import numpy as np

import tf_spline
from keras_models.datasets.files import data_files


def read_registered_meshes(path: Path | str) -> dict[str, tf_spline.Graph]:
    """Reads the PLY, OBJ and OFF files in a folder or an archive.

    Returns:
        For each file name, in name order, a graph with `positions`, and vertex numbers as `node_labels`.
    """
    with data_files(path) as files:
        meshes = {file.name: _mesh_graph(file) for file in _mesh_files(files, path)}
    [(usual, _)] = collections.Counter(mesh.num_nodes for mesh in meshes.values()).most_common(1)
    for name, mesh in meshes.items():
        if mesh.num_nodes != usual:
            raise ValueError(
                f"{name} in {path} has {mesh.num_nodes} vertices, where others have {usual}. "
                "All meshes must share one vertex numbering."
            )
    return meshes


def _mesh_files(files: list[Path], path: Path | str) -> list[Path]:
    files = [file for file in files if file.suffix.lower() in tf_spline.io.MESH_SUFFIXES]
    folders = sorted({file.parent for file in files})
    # FAUST's download has raw scans beside its registrations.
    registrations = [folder for folder in folders if folder.name.lower() == "registrations"]
    if not folders:
        raise ValueError(f"{path} holds no PLY, OBJ or OFF file.")
    if len(registrations or folders) > 1:
        raise ValueError(f"The meshes must be in one folder, but are in {folders[0]} and {folders[1]}.")
    files = [file for file in files if file.parent == (registrations or folders)[0]]
    [(stem, copies)] = collections.Counter(file.stem for file in files).most_common(1)
    if copies > 1:
        raise ValueError(f"{path} holds the mesh {stem} in {copies} formats. Keep one, lest it count twice.")
    return files


def _mesh_graph(file: Path) -> tf_spline.Graph:
    vertices, faces = tf_spline.io.read_mesh(file)
    if len(faces) == 0:
        raise ValueError(f"{file} has no faces, so its vertices have no neighbours.")
    edges = tf_spline.data.edges_from_faces(faces)
    return tf_spline.Graph(edges, positions=vertices, node_labels=np.arange(len(vertices)))
