"""Reads a CSV, TSV or xlsx file into columns of text."""

import contextlib
import csv
import dataclasses
import functools
import io
import itertools
import math
import re
import unicodedata
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import charset_normalizer
import openpyxl

from tf_spline.io import bounded
from tf_spline.storage import check_zip

SEPARATORS = "\t;,|"
_MISSING = {"", "n/a", "na", "nan", "null", "#n/a"}
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MAX_BYTES, _MAX_UNPACKED_BYTES, _MAX_CELLS = 2**26, 2**29, 2**24
_MAX_WORKSHEET_ROWS = 2**20  # As in Excel.
_MAX_HEADER_ROW = 1000
_FENCE = re.compile(r"(```+|~~~+)\w*")  # Around a table that was copied from Markdown.

_Rows = Iterator[tuple[int, list[str]]]  # The line number and the stripped cells of each non-empty row.


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    title: str
    cells: Sequence[str]
    lines: list[int]  # Each cell's line number, as an editor or a spreadsheet shows it.
    separator: str | None  # Of the file. A workbook has none.

    @functools.cached_property
    def values(self) -> list[str]:
        """The cells, with an empty string for a missing value such as `n/a`."""
        return ["" if cell.casefold() in _MISSING else cell for cell in self.cells]


class Sheet:
    def __init__(self, columns: list[Column]) -> None:
        self.columns = columns
        self._by_title: dict[str, list[Column]] = {}
        for column in columns:
            self._by_title.setdefault(plain(column.title), []).append(column)

    def find_all(self, *names: str) -> Iterator[Column]:
        """Yields the column of each of these names that the header has, ignoring case and spacing."""
        for name in names:
            found = self._by_title.get(plain(name), [])
            found = [column for column in found if column.title == name] or found
            if any(column.cells != found[0].cells for column in found[1:]):
                raise ValueError(f"Several columns are named {name!r}, and they differ.")
            yield from found[:1]

    def require(self, *names: str, advice: str = "") -> Column:
        """Returns the first of `find_all`, or raises a `ValueError` that lists the columns."""
        if column := next(self.find_all(*names), None):
            return column
        titles = listing((column.title for column in self.columns if column.title), limit=50)
        wanted = " or ".join(map(repr, names))
        raise ValueError(f"No column is named {wanted}. The columns are: {titles}. {advice}".strip())


@contextlib.contextmanager
def errors_of(table: Path) -> Iterator[None]:
    """Around the reading of a table: starts the message of any `ValueError` with its path."""
    if not table.is_file():
        raise FileNotFoundError(f"There is no table at {table}.")
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{table}: {error}") from error


def read_sheet(
    path: Path,
    wanted: Sequence[Sequence[str]],
    encoding: str | None = None,
    max_bytes: int = _MAX_BYTES,
    separators: str = SEPARATORS,
) -> Sheet:
    """Reads the table whose header has the `wanted` columns, each given by its possible names.

    That rule picks the separator or the worksheet, and skips titles and notes above the header. If no row has
    them all, the likeliest header is returned without cells. Text is Unicode or Windows-1252 by default.
    """
    content = bounded.read_bytes(path, max_bytes)
    is_text = path.suffix.lower() not in (".xlsx", ".xlsm")
    if is_text:
        text = _decode(content, encoding).encode()
        candidates = {separator: _parse(text, separator) for separator in separators}
    else:
        candidates = _worksheets(content)
    headers = {key: _find_header(rows, wanted) for key, rows in candidates.items()}
    key = max(headers, key=lambda key: headers[key][0], default="")
    (found, _), titles = headers.get(key, ((0, 0), []))
    if not titles:
        raise ValueError("It is empty.")
    if found < len(wanted):
        return Sheet([Column(title, [], [], None) for title in titles])
    if not is_text and len(rivals := [key for key in headers if headers[key][0][0] == found]) > 1:
        raise ValueError(f"The worksheets {listing(rivals)} all have the columns. Save one by itself.")

    lines: list[int] = []
    cells: list[str] = []  # In row-major order.
    width = len(titles)
    for line, row in candidates[key]:
        if is_text and any(row[width:]):
            raise ValueError(
                f"Line {line} has {len(row)} cells, but the header has {width}. "
                f"A cell that holds {key!r} needs quotes."
            )
        if row != titles:  # Concatenated tables repeat their header.
            lines.append(line)
            cells += row[:width] + [""] * (width - len(row))
            _check_size(len(cells))
    if is_text and "\n" in "".join(cells):  # A stray quote may have swallowed rows.
        sum(1 for _ in _parse(text, key, strict=True))
    return Sheet([Column(t, cells[n::width], lines, key if is_text else None) for n, t in enumerate(titles)])


def folded(text: str) -> str:
    """Case-folded and Unicode-normalised, for comparisons."""
    return unicodedata.normalize("NFKC", text).casefold()


def plain(title: str) -> str:
    """Makes `Subject ID`, `subject_id` and `SubjectID` the same."""
    return re.sub(r"[\s_.-]+", "", folded(title))


def listing(items: Iterable[object], limit: int = 10) -> str:
    """The first items and a count of the rest, for a message."""
    texts = list(map(str, items))
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit:,} more" if len(texts) > limit else "")


def _find_header(rows: _Rows, wanted: Sequence[Sequence[str]]) -> tuple[tuple[int, int], list[str]]:
    """Consumes `rows` up to the first with every wanted column. Failing that, a wide row beats a title.

    Returns a score, which starts with the number of columns found, and the row's cells.
    """
    names = [set(map(plain, each)) for each in wanted]
    best: tuple[tuple[int, int], list[str]] = (0, 0), []
    for _, cells in itertools.islice(rows, _MAX_HEADER_ROW):
        titles = set(map(plain, set(cells)))
        if (found := sum(not titles.isdisjoint(each) for each in names)) == len(names):
            return (found, 0), cells
        width = max(number for number, cell in enumerate(cells, start=1) if cell)
        if (found, width) > best[0]:
            best = (found, width), cells
    return best


def _check_size(cells: int) -> None:
    if cells > _MAX_CELLS:
        raise ValueError(f"It spans more than {_MAX_CELLS:,} cells, which is the limit.")


def _decode(content: bytes, encoding: str | None) -> str:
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


def _parse(text: bytes, separator: str, strict: bool = False) -> _Rows:
    csv.field_size_limit(2**31 - 1)  # With the wrong separator, a whole line is one field.
    stream = io.TextIOWrapper(io.BytesIO(text), "utf-8")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]) and (
                any(cells[1:]) or not _FENCE.fullmatch(cells[0])
            ):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"Line {line}: {error}. Is a quote left open?") from None


def _worksheets(content: bytes) -> dict[str, _Rows]:
    sheets, size = {}, 0
    # The warnings are about styles and extensions, which do not matter here.
    with warnings.catch_warnings(action="ignore"):
        try:
            check_zip(zipped := zipfile.ZipFile(io.BytesIO(content)), len(content))
            if sum(member.file_size for member in zipped.infolist()) > _MAX_UNPACKED_BYTES:
                raise ValueError(f"It expands to more than {_MAX_UNPACKED_BYTES:,} bytes, the limit.")
            for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True):
                sheet.reset_dimensions()  # One far cell would otherwise pad every row out to it.
                rows = []
                for line, row in enumerate(sheet.rows, start=1):  # openpyxl fills in all gaps.
                    if line > _MAX_WORKSHEET_ROWS:
                        raise ValueError(f"{sheet.title} goes past row {_MAX_WORKSHEET_ROWS:,}, the limit.")
                    _check_size(size := size + (len(row) or 1))
                    if row:
                        rows.append((line, row))
                sheets[sheet.title] = ((n, cells) for n, row in rows if any(cells := list(map(_shown, row))))
        except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
            raise ValueError(f"It is not a complete .xlsx file: {error}") from None
    return dict(sheets)


def _shown(cell: Any) -> str:
    """A worksheet's cell as text. The id 7 keeps the zeros of a format that shows it as 007."""
    if isinstance(cell.value, int) and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value).strip()
