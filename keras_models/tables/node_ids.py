"""Finds the columns of node ids in a graph's two tables, and joins the edges with the nodes."""

import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np

from keras_models.tables.features import is_id_title
from keras_models.tables.numbers import without_number_format
from keras_models.tables.sheet import Column, Sheet, folded, listing, plain

_EDGE_ID = re.compile(r"(edge|link)?(id|index|)|unnamed:\d+")
_TOTALS = ("total", "totals", "sum", "grand total")
_PROSE = re.compile(r"\s|^\W+$")  # Several words, or only punctuation.


def id_column(nodes: Sheet, titles: Sequence[str], label: Column | None) -> Column:
    """By its title, or else the first column. The edges will show if that is wrong."""
    others = [each for each in nodes.columns if each is not label and any(each.cells)]
    if not others:
        raise ValueError("It has no ids below its header.")
    unique = (each for each in others if is_id_title(each.title) and len(set(each.cells)) == len(each.cells))
    return next(itertools.chain(nodes.find_all(*titles), unique, nodes.find_all("name"), others))


def rows_by_id(ids: Column) -> dict[str, int]:
    rows: dict[str, int] = {}
    for row, cell in enumerate(ids.cells):
        if not cell:
            raise ValueError(f"Line {ids.lines[row]} has no id in the column {ids.title!r}.")
        if (first := rows.setdefault(cell, row)) != row:
            raise ValueError(
                f"Lines {ids.lines[first]} and {ids.lines[row]} have the duplicate id {cell!r} in the column "
                f"{ids.title!r}. Give each node one row, or name the column of ids with --id."
            )
    return rows


def check_no_stray_row(nodes: Sheet, ids: Column, edges: np.ndarray) -> None:
    """A row of totals, a footnote or a rule would pass for an isolated node."""
    is_linked = np.isin(np.arange(len(ids.cells)), edges)
    if folded(ids.cells[-1]) in _TOTALS and not is_linked[-1]:
        raise ValueError(f"Line {ids.lines[-1]} seems to be a row of totals, and not a node. Remove it.")
    if any(map(_PROSE.search, itertools.compress(ids.cells, is_linked))):
        return
    for row in np.flatnonzero(~is_linked).tolist():
        if _PROSE.search(ids.cells[row]) and sum(bool(each.cells[row]) for each in nodes.columns) == 1:
            raise ValueError(
                f"Line {ids.lines[row]} seems to be a note, and not a node: {ids.cells[row][:80]!r} is "
                "unlike the other ids, and has no values and no edges. Remove it."
            )


def with_header(edges: Sheet, rows: Mapping[str, int]) -> Sheet:
    """A plain edge list has no header, so what was read as one is its first edge."""
    first = [column.title for column in edges.columns]
    if len(first) < 2 or first[0] not in rows or first[1] not in rows:
        return edges
    if first == list(map(str, range(len(first)))):  # As pandas names columns.
        raise ValueError("Its first row may be a header or an edge. Give it the header source,target.")
    titles = ["source", "target", *(f"column {number + 1}" for number in range(2, len(first)))]
    lines = edges.columns[0].lines
    lines = [lines[0] - 1 if lines else 1, *lines]
    columns = zip(titles, edges.columns, strict=True)
    return Sheet([Column(title, [old.title, *old.cells], lines, old.separator) for title, old in columns])


def end_columns(edges: Sheet, titles: Sequence[Sequence[str]], is_named: bool) -> Sequence[Column]:
    """By their titles, or else the first two columns, unless the first may number the edges."""
    titled = [column for column in edges.columns if column.title]
    is_named = is_named or any(edges.find_all(*titles[0], *titles[1]))
    if is_named or len(titled) < 2 or (len(titled) > 2 and _EDGE_ID.fullmatch(plain(titled[0].title))):
        return [
            edges.require(*each, advice="Name the columns with --source and --target.") for each in titles
        ]
    return titled[:2]


def node_rows(end: Column, rows: Mapping[str, int], origin: str) -> np.ndarray:
    """Ids match exactly, or else apart from letter case and number format. Errors name `origin`."""
    found = np.fromiter(map(rows.get, end.cells, itertools.repeat(-1)), np.int32, len(end.cells))
    if unknown := np.flatnonzero(found < 0).tolist():
        loose: dict[str, int] = {}
        for key, row in zip(map(_loose_id, rows), rows.values(), strict=True):
            loose[key] = -1 if key in loose else row
        matches = {cell: loose.get(_loose_id(cell), -1) for cell in {end.cells[edge] for edge in unknown}}
        found[unknown] = [matches[end.cells[edge]] for edge in unknown]
    if unknown := np.flatnonzero(found < 0).tolist():
        ids = listing(map(repr, dict.fromkeys(end.cells[edge] for edge in unknown)), limit=5)
        raise ValueError(
            f"Line {end.lines[unknown[0]]}: {len(unknown):,} of {len(found):,} edges have a {end.title} that "
            f"is not in {origin}: {ids}. Add those nodes, remove those edges, or name the columns with "
            "--id, --source and --target."
        )
    return found


def _loose_id(cell: str) -> str:
    return without_number_format(folded(cell))
