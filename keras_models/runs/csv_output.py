"""Writes CSV in which users' text stays text."""

import csv
from collections.abc import Iterable
from typing import TextIO

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def write_rows(stream: TextIO, rows: Iterable[Iterable[object]]) -> None:
    csv.writer(stream).writerows(map(escape_formula, row) for row in rows)


def escape_formula(cell: object) -> object:
    """Spreadsheets run text that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
