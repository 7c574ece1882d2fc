"""PCD point clouds, through pypcd4."""

import io
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np

from tf_spline.extras import needs_extra
from tf_spline.io.mesh_elements import NO_FACES, Polygons, Properties, library_errors
from tf_spline.storage import check_expansion

_HEADER_END = re.compile(rb"^[ \t]*DATA[ \t]+\w+[ \t]*\r?\n", re.MULTILINE)
_MAX_VALUES = 10_000  # Of one point. PCL's largest descriptors have about 2,000.


def read_pcd(path: Path) -> Polygons:
    with needs_extra("mesh"):
        import pypcd4

    content = path.read_bytes()
    if not (end := _HEADER_END.search(content)):
        raise ValueError("the file has no complete PCD header")
    with library_errors("PCD"):
        header = pypcd4.MetaData.parse_header(_header_lines(content[: end.end()]))
        if sum(header.count) > _MAX_VALUES or not {"x", "y", "z"} <= set(header.fields):
            raise ValueError(f"a point must have the fields x, y and z, and at most {_MAX_VALUES:,} values")
        if header.points == 0:
            raise ValueError("it has no points")
        body = content[end.end() :]
        if header.data == "ascii":
            rows = _text_rows(header, body)
        else:
            _check_size(header, body)
            stream: Any = io.BytesIO(header.compose_header().encode() + body)
            rows = pypcd4.PointCloud.from_fileobj(stream).pc_data
        fields = _fields(header, rows)
        vertices = np.stack([fields.pop(axis) for axis in "xyz"], axis=1)
        is_valid = ~np.isnan(vertices).any(axis=1)
    if not is_valid.all():  # In PCD, NaN marks a pixel where the sensor measured nothing.
        fields = {name: values[is_valid] for name, values in fields.items()}
        vertices, fields["point_index"] = vertices[is_valid], np.flatnonzero(is_valid)
    return Polygons(vertices, NO_FACES, fields)


def _header_lines(header: bytes) -> list[str]:
    """pypcd4 refuses versions before 0.7 and a missing COUNT, though PCL reads both."""
    lines = [line.strip() for line in header.decode("utf-8-sig", "replace").splitlines()]
    num_fields = next((len(line.split()) - 1 for line in lines if line.startswith("FIELDS")), 0)
    return ["COUNT" + " 1" * num_fields, *lines, "VERSION 0.7"]


def _text_rows(header: Any, body: bytes) -> np.ndarray:
    """Unlike pypcd4, keeps all digits of the positions, and takes any white space between values."""
    declared = header.build_dtype()
    dtype = [(name, np.float64 if name in ("x", "y", "z") else declared[name]) for name in declared.names]
    lines = [line for line in body.splitlines() if line.strip()]
    if len(lines) != header.points:
        raise ValueError(f"the header promises {header.points} points, but {len(lines)} rows follow")
    check_expansion(header.points * declared.itemsize, len(body))
    return np.loadtxt(lines, dtype, ndmin=1)


def _check_size(header: Any, body: bytes) -> None:
    expected = header.points * header.build_dtype().itemsize
    if header.data == "binary":  # PCL pads its files with zeros.
        fits = len(body) >= expected and not body[expected:].strip(b"\0\r\n")
    else:
        packed, unpacked = struct.unpack_from("<II", body)
        fits = unpacked == expected and 8 + packed <= len(body)
    if not fits:
        raise ValueError(f"the header promises {header.points} points, which its {len(body)} bytes are not")
    check_expansion(expected, len(body))


def _fields(header: Any, rows: np.ndarray) -> Properties:
    """Joins the columns of each field, unpacks colours, and drops padding."""
    fields, columns = {}, iter(rows.dtype.names or ())
    for name, count in zip(header.fields, header.count, strict=True):
        values = np.stack([rows[next(columns)] for _ in range(count)])
        if name in ("rgb", "rgba") and count == 1 and values.itemsize == 4:
            fields["colors"] = values[0].view(np.uint8).reshape(-1, 4)[:, 2::-1]
        elif count == 1:
            fields[name] = values[0]
        else:  # PCL compresses a field's values point by point, where pypcd4 expects column by column.
            fields[name] = values.T if header.data in ("ascii", "binary") else values.reshape(-1, count)
    return {name: values for name, values in fields.items() if not name.startswith("#")}
