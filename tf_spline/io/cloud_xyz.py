"""Point clouds as text tables with a row for each point."""

import re
from pathlib import Path

import numpy as np

from tf_spline.io.mesh_elements import NO_FACES, Polygons, Properties
from tf_spline.io.text_table import COMMENT, find_separator, is_row, parse_columns, split_fields, split_lines

_UNIT = re.compile(r"\s*[(\[].*")
_AXIS_NAMES = (("x", "easting", "east"), ("y", "northing", "north"), ("z", "elevation", "height"))
_ID_NAMES = ("", "id", "index", "point", "no", "nr")  # Such a column is no coordinate.
_RGB = ["red", "green", "blue"]
_STANDARD_COLUMNS = {".xyzn": ["nx", "ny", "nz"], ".xyzrgb": _RGB, ".pts": ["intensity", *_RGB]}


def read_xyz(path: Path) -> Polygons:
    lines = split_lines(path.read_text("utf-8-sig", "replace"))
    start = next((number for number, line in enumerate(lines) if is_row(line)), None)
    if start is None:
        raise ValueError("it has no line of three coordinates")
    rows = [line for line in lines[start:] if line and not line.isdecimal() and not COMMENT.match(line)]
    separator = find_separator(rows[0])
    columns = parse_columns(rows, separator, lines)
    counts = [int(line) for line in lines if line.isdecimal()]  # A .pts file has one before each scan.
    if counts and sum(counts) != len(rows):
        raise ValueError(f"its lines of one number promise {sum(counts)} points, but {len(rows)} follow")
    names = _header(lines[:start], separator, len(columns))
    axes = _axes(names, columns)
    others = [number for number in range(len(columns)) if number not in axes]
    if names:
        properties = {names[number] or f"column_{number}": columns[number] for number in others}
    else:
        properties = _unnamed_properties({number: columns[number] for number in others}, path.suffix.lower())
    return Polygons(np.stack([columns[axis] for axis in axes], axis=1), NO_FACES, properties)


def _header(preamble: list[str], separator: str | None, width: int) -> list[str]:
    """Returns the columns' names, from the last line above the points that names x and y or fits in width."""
    fitting: list[str] = []
    for line in reversed(preamble):
        line = line.lstrip("#/% ")
        if separator is None:
            line = re.sub(r"\s+[(\[][^\s(\[]*[)\]]", "", line)  # A unit is no column.
        names = [_UNIT.sub("", name) for name in split_fields(line, separator or find_separator(line))]
        if all(_find(names, axis) is not None for axis in _AXIS_NAMES[:2]):
            if len(names) == width:
                return names
            if len(names) == width - 1 >= 3:  # R writes row numbers first, without a name.
                raise ValueError(f"its header names {len(names)} columns, but its rows have {width}")
        elif len(names) == width and not fitting and (separator or names[0].lower() == "id"):
            fitting = names
    return fitting


def _find(names: list[str], wanted: tuple[str, ...]) -> int | None:
    lowered = [name.lower() for name in names]
    return next((lowered.index(name) for name in wanted if name in lowered), None)


def _axes(names: list[str], columns: list[np.ndarray]) -> list[int]:
    """The columns named x, y and z, or else the first three of numbers."""
    numeric = [number for number, column in enumerate(columns) if column.dtype.kind == "f"]
    axes = [number for axis in _AXIS_NAMES if (number := _find(names, axis)) is not None]
    if len(axes) < 2:
        axes = [number for number in numeric if not names or names[number].lower() not in _ID_NAMES][:3]
    if len(axes) < 3 or not set(axes) <= set(numeric):
        raise ValueError("it needs three columns of numbers, for x, y and z")
    return axes


def _unnamed_properties(columns: dict[int, np.ndarray], suffix: str) -> Properties:
    """Three columns of unit vectors are normals. If three others remain, and are bytes, they are colours."""
    if len(standard := _STANDARD_COLUMNS.get(suffix, [])) == len(columns):
        return dict(zip(standard, columns.values(), strict=True))
    properties = {}
    numeric = [number for number, column in columns.items() if column.dtype.kind == "f"]
    for triple in zip(numeric, numeric[1:], numeric[2:], strict=False):
        table = np.stack([columns[number] for number in triple], axis=1)
        if np.mean(np.abs(np.linalg.norm(table, axis=1) - 1) < 0.02) > 0.9:
            properties["normals"] = table
            columns = {number: column for number, column in columns.items() if number not in triple}
            break
    if len(columns) == 3 and set(columns) <= set(numeric):
        table = np.stack(list(columns.values()), axis=1)
        if np.isin(table, np.arange(256)).all():
            return properties | {"colors": table.astype(np.uint8)}
    return properties | {f"column_{number}": column for number, column in columns.items()}
