"""LAS and LAZ point clouds, through laspy."""

import io
import struct
from pathlib import Path

import numpy as np

from tf_spline.extras import needs_extra
from tf_spline.io.mesh_elements import NO_FACES, Polygons, Properties, library_errors
from tf_spline.storage import check_expansion

_LAYOUT = struct.Struct("<96xII")  # Where the points start, and the number of variable length records.
_RECORD_HEADER_BYTES = 54


def read_las(path: Path) -> Polygons:
    with needs_extra("mesh"):
        import laspy
        import lazrs  # noqa: F401  laspy decompresses with it.

    content = path.read_bytes()
    if not content.startswith(b"LASF") or len(content) < _LAYOUT.size:
        raise ValueError("the file has no LAS header")
    start, num_records = _LAYOUT.unpack_from(content)
    if not num_records * _RECORD_HEADER_BYTES <= start <= len(content):
        raise ValueError(f"the header promises {num_records} records in {start} bytes, of {len(content)}")
    with library_errors("LAS"):
        reader = laspy.LasReader(io.BytesIO(content), laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False)
        count, point_bytes = reader.header.point_count, reader.header.point_format.size
        if reader.header.are_points_compressed:
            check_expansion(count * point_bytes, len(content))
            _check_chunk_table(content, start)
        elif count * point_bytes > len(content) - start:
            raise ValueError(f"the header promises {count} points, but {len(content) - start} bytes follow")
        points = reader.read_points(count)
        vertices = np.stack([points.x, points.y, points.z], axis=1)

    def properties() -> Properties:
        names = [name for name in points.point_format.dimension_names if name not in ("X", "Y", "Z")]
        return {name: np.asarray(points[name]) for name in names}

    return Polygons(vertices, NO_FACES, lazy_properties=properties)


def _check_chunk_table(content: bytes, start: int) -> None:
    """lazrs allocates for the declared number of chunks, and aborts the process if it cannot."""
    (table,) = struct.unpack_from("<q", content, start)
    if table <= start:  # A writer that cannot seek puts the table's offset last.
        (table,) = struct.unpack("<q", content[-8:])
    if not start < table <= len(content) - 8 or struct.unpack_from("<4xI", content, table)[0] > len(content):
        raise ValueError("it is truncated, or its chunk table is damaged")
