"""Cortical surfaces in the FreeSurfer and GIFTI formats, through nibabel."""

import base64
import gzip
import zlib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from nibabel.freesurfer import read_geometry
from nibabel.gifti import GiftiImage
from nibabel.nifti1 import intent_codes

from tf_spline.io import bounded
from tf_spline.io.mesh_elements import NO_FACES, Lists, Polygons, Properties, library_errors
from tf_spline.storage import check_expansion, expansion_limit

_FREESURFER_MAGIC = b"\xff\xff\xfe"
_MAX_DIMENSIONS = 6  # Of a GIFTI array, by the standard.
_INTENT_NAMES = {"label": "label", "rgb vector": "colors", "rgba vector": "colors"}


def is_freesurfer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_FREESURFER_MAGIC)) == _FREESURFER_MAGIC


def read_freesurfer(path: Path) -> Polygons:
    if not is_freesurfer(path):
        raise ValueError("it is not a FreeSurfer triangle surface")
    with path.open("rb") as file:
        for _ in range(2):  # A comment and an empty line.
            file.readline()
        num_vertices, num_faces = (int.from_bytes(file.read(4), "big") for _ in range(2))
        remaining = path.stat().st_size - file.tell()
    if 12 * (num_vertices + num_faces) > remaining:
        raise ValueError(
            f"the header promises {num_vertices} vertices and {num_faces} faces, but {remaining} bytes follow"
        )
    with library_errors("FreeSurfer"):
        vertices, faces = read_geometry(path)
    return Polygons(vertices, Lists.from_rows(faces))


def read_gifti(path: Path) -> Polygons:
    size = path.stat().st_size
    with library_errors("GIFTI"):
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            content = b"".join(bounded.chunks(stream, expansion_limit(size) + 1))
        _check_gifti_sizes(content, size)
        arrays = GiftiImage.from_bytes(content).darrays  # From bytes, nibabel opens no external file.
    intents = [str(intent_codes.label[array.intent]).lower() for array in arrays]
    if intents.count("pointset") != 1 or intents.count("triangle") > 1:
        raise ValueError(f"a GIFTI surface has one POINTSET array, but this file's arrays are {intents[:9]}")
    vertices, faces = arrays[intents.index("pointset")].data, NO_FACES
    if np.shape(vertices)[1:] != (3,):
        raise ValueError(f"its POINTSET array should have shape [N, 3], but has {np.shape(vertices)}")
    if "triangle" in intents:
        triangles = np.asarray(arrays[intents.index("triangle")].data)
        if triangles.shape[1:] != (3,) or triangles.dtype.kind not in "iu":
            raise ValueError(
                f"its TRIANGLE array should be [F, 3] integers, but is {triangles.shape} {triangles.dtype}"
            )
        faces = Lists.from_rows(triangles)
    properties: Properties = {}
    for number, (intent, array) in enumerate(zip(intents, arrays, strict=True)):
        if intent not in ("pointset", "triangle") and np.shape(array.data)[:1] == (len(vertices),):
            name = _INTENT_NAMES.get(intent) or array.meta.get("Name") or intent
            values = array.data[:, 0] if array.data.shape[1:] == (1,) else array.data
            properties[f"{name}_{number}" if name in properties else name] = values
    return Polygons(vertices, faces, properties)


def _check_gifti_sizes(content: bytes, file_size: int) -> None:
    """Refuses a zip bomb, which nibabel would expand."""
    total = len(content)
    check_expansion(total, file_size)
    for array in ElementTree.fromstring(content).iter("DataArray"):
        if int(array.get("Dimensionality", 0)) > _MAX_DIMENSIONS:
            raise ValueError(f"an array has more than {_MAX_DIMENSIONS} dimensions")
        if "gz" in array.get("Encoding", "").lower():
            packed = base64.b64decode(array.findtext("Data", ""))
            total += len(zlib.decompressobj().decompress(packed, expansion_limit(file_size) + 1))
            check_expansion(total, file_size)
