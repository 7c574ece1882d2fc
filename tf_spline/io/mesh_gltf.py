"""The default scene of a glTF or GLB file, as one mesh in world coordinates."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tf_spline.io.gltf_document import Document, item
from tf_spline.io.mesh_elements import Lists, Polygons, Properties, library_errors

_TRIANGLES, _STRIP, _FAN = 4, 5, 6  # The other modes are points and lines.
_PROPERTY_NAMES = {"NORMAL": "normals", "COLOR_0": "colors", "TEXCOORD_0": "uv"}


def read_gltf(path: Path) -> Polygons:
    document = Document(path)
    with library_errors("glTF"):
        blocks: list[Properties] = []
        faces, count = [], 0
        for mesh, matrix in _instances(document.gltf):
            spans: dict[int, range] = {}  # The primitives of a mesh may share their vertices.
            for primitive in mesh.primitives:
                if (source := primitive.attributes.POSITION) not in spans:
                    blocks.append(_vertex_block(document, vars(primitive.attributes), matrix))
                    spans[source] = range(count, count + len(blocks[-1]["POSITION"]))
                    count = spans[source].stop
                triangles = _triangles(document, primitive, len(spans[source])) + spans[source].start
                faces.append(triangles[:, [0, 2, 1]] if np.linalg.det(matrix) < 0 else triangles)
        if not blocks:
            raise ValueError("its scene has no mesh")
        names = [name for name in blocks[0] if all(name in block for block in blocks)]
        properties = {name: np.concatenate([block[name] for block in blocks]) for name in names}
        return Polygons(properties.pop("POSITION"), Lists.from_rows(np.concatenate(faces)), properties)


def _instances(gltf: Any) -> Iterator[tuple[Any, np.ndarray]]:
    """Yields each mesh of the scene with its world matrix, depth first."""
    if not gltf.scenes:
        yield from ((mesh, np.eye(4)) for mesh in gltf.meshes)
        return
    pending = [(number, np.eye(4)) for number in reversed(item(gltf.scenes, gltf.scene or 0).nodes or ())]
    visited = set()
    while pending:
        number, parent = pending.pop()
        if number in visited:
            raise ValueError(f"node {number} occurs twice in the scene's tree")
        visited.add(number)
        node = item(gltf.nodes, number)
        matrix = parent @ _local_matrix(node)
        if node.mesh is not None:  # By the standard, a skinned mesh ignores its node's transform.
            yield item(gltf.meshes, node.mesh), matrix if node.skin is None else np.eye(4)
        pending += [(child, matrix) for child in reversed(node.children or ())]


def _local_matrix(node: Any) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    if node.matrix:
        return np.reshape(node.matrix, (4, 4)).T
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(node.rotation or (0, 0, 0, 1)).as_matrix() * (node.scale or 1)
    matrix[:3, 3] = node.translation or 0
    return matrix


def _vertex_block(document: Document, attributes: dict[str, int | None], matrix: np.ndarray) -> Properties:
    """Returns a primitive's positions and properties. The names of custom ones start with an underscore."""
    block = {}
    for name, number in attributes.items():
        if number is not None and (name == "POSITION" or name in _PROPERTY_NAMES or name.startswith("_")):
            values = document.accessor(number)
            block[_PROPERTY_NAMES.get(name, name)] = values[:, 0] if values.shape[1] == 1 else values
    if "POSITION" not in block or len({len(values) for values in block.values()}) > 1:
        raise ValueError("a primitive lacks positions, or its attributes differ in length")
    block["POSITION"] = block["POSITION"] @ matrix[:3, :3].T + matrix[:3, 3]
    if "normals" in block:
        normals = block["normals"] @ np.linalg.pinv(matrix[:3, :3])
        block["normals"] = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + np.finfo(float).tiny)
    if "colors" in block:
        colors = block["colors"][:, :3]  # Some exporters do not mark integers as normalized.
        block["colors"] = colors if colors.dtype.kind == "f" else colors / np.iinfo(colors.dtype).max
    return block


def _triangles(document: Document, primitive: Any, count: int) -> np.ndarray:
    if primitive.indices is None:
        document.accessor(primitive.attributes.POSITION)  # So that the faces count against the size limit.
        corners = np.arange(count)
    else:
        corners = document.accessor(primitive.indices).ravel().astype(np.int64, casting="safe")
    if len(corners) and not 0 <= corners.min() <= corners.max() < count:
        raise ValueError(
            f"a primitive of {count} vertices uses the numbers {corners.min()} to {corners.max()}"
        )
    mode = _TRIANGLES if primitive.mode is None else primitive.mode
    if mode == _TRIANGLES:
        return corners.reshape(-1, 3)
    steps = np.arange(len(corners) - 2 if mode in (_STRIP, _FAN) else 0)
    if mode == _STRIP:
        return corners[np.stack([steps, steps + 1 + steps % 2, steps + 2 - steps % 2], axis=1)]
    return corners[np.stack([steps + 1, steps + 2, 0 * steps], axis=1)]
