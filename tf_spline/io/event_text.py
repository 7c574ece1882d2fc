"""Events as text, with a row for each."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tf_spline.io.event_array import FIELDS, match_name
from tf_spline.io.event_columns import table_packets
from tf_spline.io.event_source import Options, Recording
from tf_spline.io.text_table import (
    COMMENT,
    MAX_LINE,
    find_separator,
    is_row,
    parse_columns,
    split_fields,
    split_lines,
)

_BLOCK_CHARACTERS = 1 << 19
_MAX_PREAMBLE_LINES = 10_000
# A line of the width and the height alone, as E2VID reads it, or Metavision's `%geometry:1280,720`.
_GEOMETRY = re.compile(r"(?:[%#] *geometry[: ]+)?([1-9]\d{1,3})[x,;\s]+([1-9]\d{1,3})", re.IGNORECASE)
_POLARITY_WORDS = {"true": 1, "on": 1, "false": 0, "off": 0}

_Block = tuple[int, list[str]]  # The number of the first line, and the lines.


def read_text(file: BinaryIO, options: Options) -> Recording:
    path = Path(file.name)
    _, lines = next(_line_blocks(path))
    lines = lines[:_MAX_PREAMBLE_LINES]
    rows = (number for number, line in enumerate(lines) if is_row(line) and not _GEOMETRY.fullmatch(line))
    start = next(rows, len(lines))
    sizes = [(int(match[1]), int(match[2])) for match in map(_GEOMETRY.fullmatch, lines[:start]) if match]
    size = sizes[0] if len(sizes) == 1 else None
    if start < len(lines):
        separator = find_separator(lines[start])
        width = len(split_fields(lines[start], separator))
        names = _header(lines[:start], width)
        return Recording(_packets(path, start, separator, names, options), size)
    last = next(filter(None, reversed(lines)), "")
    if len(lines) == _MAX_PREAMBLE_LINES or _named_fields(_names(last)) < len(FIELDS):
        raise ValueError("it has no line of x, y, t and p")
    return Recording(iter(()), size)


def _line_blocks(path: Path) -> Iterator[_Block]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        number = 1
        while (text := file.read(_BLOCK_CHARACTERS) + file.readline(MAX_LINE + 1)) or number == 1:
            lines = split_lines(text.removesuffix("\n"))
            yield number, lines
            number += len(lines)


def _names(line: str) -> list[str]:
    line = re.sub(r"\s+(?=[(\[])", "", line.lstrip("#/% "))  # A unit is no column.
    line = re.sub(r"[(\[][^()\[\]]*[)\]]", lambda unit: re.sub(r"[\s,;|]+", "_", unit[0]), line)
    return split_fields(line, next((mark for mark in ";|\t," if mark in line), None))


def _named_fields(names: list[str]) -> int:
    return sum(any(match_name(field, name) for name in names) for field in FIELDS)


def _header(preamble: list[str], width: int) -> list[str] | None:
    """Returns the names from the line that names most of x, y, t and p, if that is at least two."""
    candidates = [(line, _names(line)) for line in reversed(preamble) if line]
    for line, names in sorted(candidates, key=lambda candidate: -_named_fields(candidate[1])):
        if _named_fields(names) >= 2 and len(names) == width:
            return names
        if _named_fields(names) == len(FIELDS) and not COMMENT.match(line):
            if len(names) == width - 1:  # R writes row numbers first, without a name.
                return ["", *names]
            raise ValueError(f"its header names {len(names)} columns, but its first row has {width}")
    return None


def _packets(
    path: Path, start: int, separator: str | None, names: list[str] | None, options: Options
) -> Iterator[np.ndarray]:
    ending = np.empty(0, np.int64)
    for packet in table_packets(_column_blocks(path, start, separator), names, options):
        ending = np.append(ending, packet["t"][-2:])[-2:]
        yield packet
    # A file that is cut within a time in its last column still ends in a whole row.
    if len(ending) == 2 and 0 <= ending[1] < ending[0] // 5 and not _ends_in_newline(path):
        raise ValueError(f"it is truncated: its last time is {ending[1]}, after {ending[0]}")


def _column_blocks(path: Path, start: int, separator: str | None) -> Iterator[list[np.ndarray]]:
    first_row: list[str] = []  # It leads every block, so that all are held to the same columns.
    for number, lines in _line_blocks(path):
        body = lines[start:] if number == 1 else lines
        rows = [line for line in body if line and (line[0] not in "#%/" or not COMMENT.match(line))]
        first_row = first_row or rows[:1]
        columns = parse_columns(first_row + rows, separator, lines, number)
        yield [_polarities(column[1:]) if column.dtype == object else column[1:] for column in columns]


def _polarities(words: np.ndarray) -> np.ndarray:
    """Converts a column of `True` and `False` or the like, and leaves other text as it is."""
    values = [_POLARITY_WORDS.get(word.strip().lower()) for word in words]
    return words if None in values else np.array(values, np.int8)


def _ends_in_newline(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, 2)
        return file.read() in b"\r\n"
