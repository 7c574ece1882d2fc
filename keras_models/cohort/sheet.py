"""The cells of a CSV, TSV or xlsx file as text, under the row that names their columns."""

import csv
import dataclasses
import io
import math
import re
import unicodedata
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import openpyxl

from keras_models.datasets.archives import checked_zip_size
from tf_spline.io import bounded

_SEPARATORS = "\t;,|"
_MISSING = {"", "n/a", "na", "nan", "null", "#n/a"}
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MAX_LISTED = 10
_MAX_BYTES, _MAX_UNPACKED_BYTES = 2**26, 2**29
_MAX_CELLS = 2**24
_MAX_WORKSHEET_ROWS = 2**20  # As in Excel.


class Row(NamedTuple):
    line: int  # As an editor or a spreadsheet counts them.
    cells: list[str]


@dataclasses.dataclass(frozen=True)
class Sheet:
    """A header, and the rows below it that are not empty. Each has a cell per column."""

    header: list[str]
    rows: list[Row]
    separator: str | None  # A workbook has none.

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the header has, however it is spaced or cased."""
        for name in names:
            columns = [column for column, title in enumerate(self.header) if plain(title) == plain(name)]
            if len(columns) > 1:
                columns = [column for column in columns if self.header[column] == name] or columns
            if len({tuple(self.cells(column)) for column in columns}) > 1:
                raise ValueError(f"Several columns are named {name!r}, and they differ.")
            if columns:
                return columns[0]
        return None

    def require(self, *names: str, advice: str = "") -> int:
        """Like `find`, but it is an error if there is no such column."""
        if (column := self.find(*names)) is None:
            wanted, present = " or ".join(map(repr, names)), listing(filter(None, self.header), most=50)
            raise ValueError(f"No column is named {wanted}. The columns are: {present}. {advice}".strip())
        return column

    def cells(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.rows]


def read_sheet(path: Path, wanted: Sequence[Sequence[str]], encoding: str | None = None) -> Sheet:
    """Reads the table whose header has most of the `wanted` columns, each given by its possible names.

    That rule picks the separator or the worksheet, and passes over titles and notes above the header.
    Text is Unicode or Windows-1252, unless `encoding` names another.
    """
    names = [set(map(plain, each)) for each in wanted]

    def likeness(row: Row) -> int:
        titles = set(map(plain, row.cells))
        return sum(not titles.isdisjoint(each) for each in names)

    def fitness(row: Row) -> tuple[int, int]:
        """The first row with every column wins. Failing that, a wide one is likelier than a title."""
        found = likeness(row)
        return found, 0 if found == len(names) else sum(map(bool, row.cells))

    content = bounded.read_bytes(path, _MAX_BYTES)
    text = None if path.suffix.lower() in (".xlsx", ".xlsm") else _text(content, encoding)
    readings = _worksheets(content) if text is None else {each: _split(text, each) for each in _SEPARATORS}
    headers = {key: max(rows, key=fitness) for key, rows in readings.items() if rows}
    if not headers:
        raise ValueError("It is empty.")
    key = max(headers, key=lambda key: fitness(headers[key]))
    header, width = headers[key], len(headers[key].cells)
    complete = [key for key, header in headers.items() if likeness(header) == len(names)]
    if not complete:  # The caller names the missing column, which would explain any other trouble.
        return Sheet(header.cells, [], None)
    rows = [row for row in readings[key] if row.line > header.line and row.cells != header.cells]
    _check_size(len(rows) * width)
    if text is not None:
        _check_cells(text, key, rows, width)
    elif len(complete) > 1:
        raise ValueError(f"The worksheets {listing(complete)} all have the columns. Save one by itself.")
    rows = [Row(line, (cells + [""] * width)[:width]) for line, cells in rows]
    return Sheet(header.cells, rows, None if text is None else key)


def folded(text: str) -> str:
    """Without differences of case, or of how a system composes accents."""
    return unicodedata.normalize("NFKC", text).casefold()


def plain(title: str) -> str:
    """Makes `Subject ID`, `subject_id` and `SubjectID` the same."""
    return re.sub(r"[\s_.-]+", "", folded(title))


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def listing(items: Iterable[object], most: int = _MAX_LISTED) -> str:
    """The first items, for a message."""
    texts = list(map(str, items))
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def _check_size(cells: int) -> None:
    if cells > _MAX_CELLS:
        raise ValueError(f"It spans more than {_MAX_CELLS:,} cells, which is the limit.")


def _text(content: bytes, encoding: str | None) -> str:
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"It cannot be read with --encoding {encoding}: {error}.") from None
    # The default threshold suits prose, and rejects a table of short words with many accents.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    # Valid multi-byte UTF-8 is no accident, even where its bytes look more like prose in Windows-1252.
    decoded = max(matches, key=lambda each: each.encoding == "utf_8" and not content.isascii(), default=None)
    if decoded is None:
        raise ValueError(
            "It is neither text nor an .xlsx file. "
            "If it is text in another encoding than Unicode or Windows-1252, name that with --encoding."
        )
    return str(decoded)


def _split(text: str, separator: str, strict: bool = False) -> list[Row]:
    stream = io.StringIO(text, newline=None)
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=strict)
    lines, start = [], 1
    try:
        for cells in reader:
            lines.append((start, cells))
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"Line {start}: {error}. Is a quote left open?") from None
    return _rows(lines)


def _check_cells(text: str, separator: str, rows: list[Row], width: int) -> None:
    """A stray quote would swallow rows, and a stray separator would shift cells into other columns."""
    if any("\n" in cell for row in rows for cell in row.cells):
        _split(text, separator, strict=True)
    for line, cells in rows:
        if any(cells[width:]):
            raise ValueError(
                f"Line {line} has {len(cells)} cells, but the header has {width}. "
                f"A cell that holds {separator!r} needs quotes."
            )


def _worksheets(content: bytes) -> dict[str, list[Row]]:
    sheets: dict[str, list[tuple[int, Iterable[str]]]] = {}
    cells = 0
    # The warnings are of styles and extensions, which do not matter here.
    with warnings.catch_warnings(action="ignore"):
        try:
            if checked_zip_size(zipfile.ZipFile(io.BytesIO(content)), len(content)) > _MAX_UNPACKED_BYTES:
                raise ValueError(
                    f"It expands to more than {_MAX_UNPACKED_BYTES:,} bytes, which is the limit."
                )
            for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True):
                sheet.reset_dimensions()  # One far cell would otherwise pad every row out to it.
                lines = sheets[sheet.title] = []
                for line, row in enumerate(sheet.rows, start=1):  # openpyxl fills in all gaps.
                    if line > _MAX_WORKSHEET_ROWS:
                        raise ValueError(f"{sheet.title} goes past row {_MAX_WORKSHEET_ROWS:,}, the limit.")
                    _check_size(cells := cells + (len(row) or 1))
                    if row:
                        lines.append((line, map(_shown, row)))
            return {title: _rows(lines) for title, lines in sheets.items()}
        except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
            raise ValueError(f"It is not a complete .xlsx file: {error}") from None


def _shown(cell: Any) -> str:
    if cell.value is None:
        return ""
    if isinstance(cell.value, int) and re.fullmatch("00+", cell.number_format):  # The id 7, shown as 007.
        return str(cell.value).zfill(len(cell.number_format))
    return str(cell.value)


def _rows(lines: Iterable[tuple[int, Iterable[str]]]) -> list[Row]:
    rows = (Row(line, [cell.strip() for cell in cells]) for line, cells in lines)
    return [row for row in rows if any(row.cells)]
