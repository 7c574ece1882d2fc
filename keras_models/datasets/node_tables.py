"""One graph with labels on its nodes, from a table of nodes and a table of edges, or from Planetoid files."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_models.datasets import cora
from keras_models.datasets.files import data_files
from keras_models.tables import node_ids
from keras_models.tables.features import Encoding, Values, read_features, read_values
from keras_models.tables.node_labels import LABEL_COLUMNS, find_sides, match_node_labels, read_node_labels
from keras_models.tables.numbers import Missing
from keras_models.tables.sheet import SEPARATORS, Column, Sheet, errors_of, listing, read_sheet

_ID_COLUMNS = ("id", "node_id", "node", "vertex_id", "vertex")
_SOURCE_COLUMNS = ("source", "src", "from", "source_id", "src_id", "from_id", "source_node", "from_node")
_TARGET_COLUMNS = ("target", "dst", "to", "target_id", "dst_id", "to_id", "target_node", "to_node", "dest")
_NODE_FILE, _EDGE_FILE = (
    re.compile(rf".*({words}).*\.(csv|tsv|txt|xlsx)", re.IGNORECASE) for words in ("node|vert", "edge|link")
)
_MAX_BYTES = 2**28


class Layout(NamedTuple):
    """What a run records of its tables. With it, labels are read only if the schema names their column."""

    titles: Mapping[str, str]  # Of the columns `id`, `label`, `source` and `target`.
    features: Mapping[str, Encoding]
    edge_features: Mapping[str, Encoding]
    all_classes: bool  # Whether a label outside the schema's classes is an error.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Schema:
    """How to read the tables: the options of `tf-spline train nodes`, and for a finished run its `Layout`."""

    id: str | None = None
    label: str | None = None
    source: str | None = None
    target: str | None = None
    split: str | None = None
    classes: Sequence[str] | None = None
    regression: bool = False
    categorical: Sequence[str] = ()
    ignore: Sequence[str] = ()
    missing: Missing = None
    encoding: str | None = None
    layout: Layout | None = None


class NodeData(NamedTuple):
    ids: Sequence[str]
    features: dict[str, Values]
    labels: np.ndarray  # A class's index or a number. NaN marks an unlabelled node.
    classes: Sequence[str] | None  # `None` for regression.
    sides: list[str] | None  # If the table gives the split.
    edges: np.ndarray  # `[E, 2]` rows of the nodes, as listed.
    edge_features: dict[str, Values]
    titles: dict[str, str]  # As in `Layout`.


def read_graph(paths: Sequence[Path], schema: Schema) -> NodeData:
    """Reads the nodes' and the edges' table, or one folder or archive with those or with a Planetoid set."""
    if len(paths) == 2:
        # A pattern such as *.csv lists the edges first.
        is_swapped = _EDGE_FILE.fullmatch(paths[0].name) and not _EDGE_FILE.fullmatch(paths[1].name)
        first, second = reversed(paths) if is_swapped and _NODE_FILE.fullmatch(paths[1].name) else paths
        return _read_tables(first, second, schema)
    if len(paths) > 2 or paths[0].suffix.lower() in (".csv", ".tsv", ".xlsx"):
        raise ValueError(f"A graph is two tables, of nodes and of edges, or a folder, not {listing(paths)}.")
    with data_files(paths[0]) as files:
        edges = [file for file in files if _EDGE_FILE.fullmatch(file.name)]
        nodes = [file for file in files if _NODE_FILE.fullmatch(file.name) and file not in edges]
        if cora.citation_sets(files):
            return _read_citations(files, paths[0], schema)
        if len(nodes) != 1 or len(edges) != 1:
            raise ValueError(
                f"{paths[0]} holds neither Planetoid files (ind.*) nor exactly one table each of nodes and "
                "edges, such as nodes.csv and edges.csv. Name the tables with --nodes and --edges."
            )
        return _read_tables(nodes[0], edges[0], schema)


def _read_citations(files: list[Path], path: Path, schema: Schema) -> NodeData:
    graph, classes = cora.read_citations(files, path)
    arrays = graph.arrays()
    features: dict[str, Values] = {str(number): column for number, column in enumerate(arrays["x"].T)}
    if schema.layout and (features.keys() != schema.layout.features.keys() or schema.layout.edge_features):
        raise ValueError(f"{path} has {len(features):,} features, which are not those of the run.")
    ids = list(range(graph.num_nodes))
    column = Column(
        "class", [classes[label] if label >= 0 else "" for label in arrays["node_labels"]], ids, None
    )
    labels = _labels(column if schema.label or not schema.layout else None, len(ids), schema)
    return NodeData(list(map(str, ids)), features, *labels, None, graph.edges, {}, {"label": column.title})


def _read_tables(node_table: Path, edge_table: Path, schema: Schema) -> NodeData:
    layout = schema.layout
    with errors_of(node_table):
        id_titles = _titles("id", _ID_COLUMNS, schema)
        label_titles = [schema.label] if schema.label else [] if layout else LABEL_COLUMNS
        others = label_titles or list(layout.features if layout else ())
        nodes = _read_sheet(node_table, [id_titles, others or id_titles], schema)
        label = nodes.require(*label_titles, advice="Name the label with --label.") if label_titles else None
        ids = nodes.require(schema.id) if schema.id else node_ids.id_column(nodes, id_titles, label)
        rows = node_ids.rows_by_id(ids)
        labels, classes = _labels(label, len(ids.cells), schema)
        sides, split = (None, []) if layout else find_sides(nodes, schema.split, ~np.isnan(labels))
        if sides and {sides[node] for node in np.flatnonzero(~np.isnan(labels))} == {"train"}:
            sides = None  # As in a competition, only training nodes have labels, so the test set is drawn.
        features = _features(nodes, [ids, label, *split], layout and layout.features, schema)

    with errors_of(edge_table):
        titles = [_titles("source", _SOURCE_COLUMNS, schema), _titles("target", _TARGET_COLUMNS, schema)]
        edges = _read_sheet(edge_table, titles, schema)
        if len(edges.columns) == 1:  # An edge list, as NetworkX writes it.
            edges = _read_sheet(edge_table, titles, schema, " ")
        if not any(edges.find_all(*titles[0], *titles[1])):
            edges = node_ids.with_header(edges, rows)
        source, target = node_ids.end_columns(edges, titles, bool(schema.source or schema.target))
        origin = f"the column {ids.title!r} of {node_table.name}"
        pairs = np.stack([node_ids.node_rows(end, rows, origin) for end in (source, target)], axis=1)
        edge_features = _features(edges, [source, target], layout and layout.edge_features, schema)

    with errors_of(node_table):
        node_ids.check_no_stray_row(nodes, ids, pairs)
    for title in (*schema.ignore, *schema.categorical):
        if not any([*nodes.find_all(title), *edges.find_all(title)]):
            raise ValueError(f"Neither {node_table} nor {edge_table} has a column named {title!r}.")
    used = {"id": ids, "label": label, "source": source, "target": target}
    found = {role: column.title for role, column in used.items() if column}
    return NodeData(ids.cells, features, labels, classes, sides, pairs, edge_features, found)


def _titles(role: str, usual: Sequence[str], schema: Schema) -> list[str]:
    """The possible titles of a column, in order of preference."""
    if given := getattr(schema, role):
        return [given]
    return [*filter(None, [schema.layout and schema.layout.titles.get(role)]), *usual]


def _read_sheet(
    table: Path, wanted: Sequence[Sequence[str]], schema: Schema, separators: str = SEPARATORS
) -> Sheet:
    """If a wanted column is absent, the likeliest header is used anyway."""
    sheet = read_sheet(table, wanted, schema.encoding, _MAX_BYTES, separators)
    if sheet.columns[0].lines:
        return sheet
    found = [[each.title] for each in sheet.columns if each.title]
    return read_sheet(table, found, schema.encoding, _MAX_BYTES, separators)


def _labels(column: Column | None, count: int, schema: Schema) -> tuple[np.ndarray, Sequence[str] | None]:
    if column is None:
        return np.full(count, np.nan), schema.classes
    if schema.layout and schema.classes:
        strict = schema.layout.all_classes
        return match_node_labels(column, schema.classes, schema.missing, strict), schema.classes
    return read_node_labels(column, schema.classes, schema.regression, schema.missing)


def _features(
    sheet: Sheet, used: Sequence[Column | None], encodings: Mapping[str, Encoding] | None, schema: Schema
) -> dict[str, Values]:
    """The columns that a run needs, or for training all that have no other use."""
    if encodings is not None:
        return {
            title: read_values(sheet.require(title), "categories" not in encoding, schema.missing)
            for title, encoding in encodings.items()
        }
    skipped = {column.title for column in (*used, *sheet.find_all(*schema.ignore)) if column} | {""}
    columns = [sheet.require(column.title) for column in sheet.columns if column.title not in skipped]
    return read_features(columns, set(sheet.find_all(*schema.categorical)), schema.missing)
