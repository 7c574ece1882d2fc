"""Point clouds as text tables with a row for each point, through `numpy.loadtxt`."""

import csv
import re
from pathlib import Path

import numpy as np

from tf_spline.io.mesh_elements import NO_FACES, Polygons, Properties

_NUMBER = re.compile(r"[+-]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
_COMMENT = re.compile(r"//|%|#(?![A-Z]+[/!?])")  # A spreadsheet's #N/A or #VALUE! starts a damaged point.
_UNIT = re.compile(r"\s*[(\[].*")
_AXIS_NAMES = (("x", "easting", "east"), ("y", "northing", "north"), ("z", "elevation", "height"))
_ID_NAMES = ("", "id", "index", "point", "no", "nr")  # Such a column is no coordinate.
_RGB = ["red", "green", "blue"]
_STANDARD_COLUMNS = {".xyzn": ["nx", "ny", "nz"], ".xyzrgb": _RGB, ".pts": ["intensity", *_RGB]}
_SAMPLED_ROWS = 100  # A column without a number in this many rows holds text.
_MAX_LINE = 10_000


def read_xyz(path: Path) -> Polygons:
    text = path.read_text("utf-8-sig", "replace")
    if "\0" in text:
        raise ValueError("it is not ASCII or UTF-8 text")
    lines = [line.strip().rstrip(",; \t") for line in text.split("\n")]
    if max(map(len, lines)) > _MAX_LINE:
        raise ValueError(f"it has a line of more than {_MAX_LINE:,} characters")
    start = next((number for number, line in enumerate(lines) if _is_point(line)), None)
    if start is None:
        raise ValueError("it has no line of three coordinates")
    rows = [line for line in lines[start:] if line and not line.isdecimal() and not _COMMENT.match(line)]
    separator = _separator(rows[0])
    columns = _columns(rows, separator, lines)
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


def _separator(line: str) -> str | None:
    """None stands for white space. The commas in `1,5 2,5 3,5` are decimal commas."""
    if marks := [mark for mark in ";|" if mark in line]:
        return marks[0]
    words = line.split()
    has_spaces = len(words) >= 3 and all(word.count(",") < 2 and word.strip(",") == word for word in words)
    return "," if "," in line and not has_spaces else None


def _fields(line: str, separator: str | None) -> list[str]:
    row = line if separator else " ".join(line.split())
    return [field.strip() for field in next(csv.reader([row], delimiter=separator or " "), [])]


def _is_point(line: str) -> bool:
    """A damaged first point counts too, so that it is refused and not skipped as a title."""
    if _COMMENT.match(line):
        return False
    is_number = [bool(_NUMBER.fullmatch(field)) for field in _fields(line, _separator(line)) if field]
    return sum(is_number) >= 2 and (sum(is_number) >= 3 or 2 * sum(is_number) > len(is_number))


def _columns(rows: list[str], separator: str | None, lines: list[str]) -> list[np.ndarray]:
    """Returns each column as float64, or as objects if it holds text."""
    sample = [_fields(row, separator) for row in rows[:_SAMPLED_ROWS]]
    is_numeric = [
        any(_NUMBER.fullmatch(fields[number]) for fields in sample if number < len(fields))
        for number in range(len(sample[0]))
    ]
    has_decimal_commas = separator != "," and not any("." in row for row in rows)
    dtype = np.dtype([("", np.float64 if numeric else object) for numeric in is_numeric])

    def parse(block: list[str]) -> np.ndarray:
        cleaned = (row.replace(",", ".") for row in block) if has_decimal_commas else iter(block)
        return np.loadtxt(cleaned, dtype, delimiter=separator, comments=None, quotechar='"', ndmin=1)

    try:
        table = parse(rows)
    except ValueError:
        while len(rows) > 1:  # Bisection finds the first bad row.
            try:
                parse(rows[: len(rows) // 2])
                rows = rows[len(rows) // 2 :]
            except ValueError:
                rows = rows[: len(rows) // 2]
        raise ValueError(
            f"line {lines.index(rows[0]) + 1} should hold {sum(is_numeric)} numbers, like the first point "
            f"and without thousands separators, but is {rows[0][:80]!r}"
        ) from None
    return [table[name] for name in dtype.names or ()]


def _header(preamble: list[str], separator: str | None, width: int) -> list[str]:
    """Returns the columns' names, from the last line above the points that names x and y or fits in width."""
    fitting: list[str] = []
    for line in reversed(preamble):
        line = line.lstrip("#/% ")
        if separator is None:
            line = re.sub(r"\s+[(\[][^\s(\[]*[)\]]", "", line)  # A unit is no column.
        names = [_UNIT.sub("", name) for name in _fields(line, separator or _separator(line))]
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
