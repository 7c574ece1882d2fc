"""Tables of numbers as users save them, through `numpy.loadtxt`."""

import csv
import re

import numpy as np

_NUMBER = re.compile(r"[+-]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
COMMENT = re.compile(r"//|%|#(?![A-Z]+[/!?])")  # A spreadsheet's #N/A or #VALUE! starts a damaged row.
_SAMPLED_ROWS = 100  # A column without a number in this many rows holds text.
MAX_LINE = 10_000


def split_lines(text: str) -> list[str]:
    """Returns the lines, without surrounding space or trailing separators."""
    if "\0" in text:
        raise ValueError("it is not ASCII or UTF-8 text")
    lines = [line.strip().rstrip(",; \t") for line in text.split("\n")]
    if max(map(len, lines)) > MAX_LINE:
        raise ValueError(f"it has a line of more than {MAX_LINE:,} characters")
    return lines


def find_separator(line: str) -> str | None:
    """None stands for white space. The commas in `1,5 2,5 3,5` are decimal commas."""
    if marks := [mark for mark in ";|" if mark in line]:
        return marks[0]
    words = line.split()
    has_spaces = len(words) >= 3 and all(word.count(",") < 2 and word.strip(",") == word for word in words)
    return "," if "," in line and not has_spaces else None


def split_fields(line: str, separator: str | None) -> list[str]:
    row = line if separator else " ".join(line.split())
    return [field.strip() for field in next(csv.reader([row], delimiter=separator or " "), [])]


def is_row(line: str) -> bool:
    """A damaged first row counts too, so that it is refused and not skipped as a title."""
    if COMMENT.match(line):
        return False
    is_number = [
        bool(_NUMBER.fullmatch(field)) for field in split_fields(line, find_separator(line)) if field
    ]
    return sum(is_number) >= 2 and (sum(is_number) >= 3 or 2 * sum(is_number) > len(is_number))


def parse_columns(
    rows: list[str], separator: str | None, lines: list[str], first_line: int = 1
) -> list[np.ndarray]:
    """Returns each column as float64, or as objects if it holds text.

    `lines`, which hold the rows and are numbered from `first_line`, serve to name a bad row.
    """
    sample = [split_fields(row, separator) for row in rows[:_SAMPLED_ROWS]]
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
            f"line {lines.index(rows[0]) + first_line} should hold {sum(is_numeric)} numbers, "
            f"like the first row and without thousands separators, but is {rows[0][:80]!r}"
        ) from None
    return [table[name] for name in dtype.names or ()]
