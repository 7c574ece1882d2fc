"""Citation graphs: any Planetoid set, such as Cora, Citeseer or Pubmed, and Cora's original LINQS files."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tf_spline
from keras_models.datasets.files import data_files
from keras_models.datasets.pickles import check_shape, unpickle
from tf_spline.io import bounded

_PLANETOID = ("allx", "tx", "ally", "ty", "graph", "test.index")
_PLANETOID_FILE = re.compile(rf"ind\.(.+)\.({'|'.join(_PLANETOID)})")
_LINQS = ("cora.content", "cora.cites")
_MAX_BYTES = 2**28


def read_cora(path: Path | str) -> tuple[tf_spline.Graph, list[str]]:
    """Reads Cora, or else another Planetoid set, from a folder or an archive.

    Returns:
        The graph, with word features as `x`, classes as `node_labels` and each citation in both directions;
        and the classes' names, which in the Planetoid files are only numbers. Nodes that the files give no
        features, as in Citeseer, get zeros, and are outside the graph's `mask`.
    """
    with data_files(path) as files:
        return read_citations(files, path, preferred="cora")


def citation_sets(files: list[Path]) -> set[str]:
    """The names of the sets that some of `files` belong to."""
    names = [file.name.lower() for file in files]
    planetoid = {match[1] for match in map(_PLANETOID_FILE.fullmatch, names) if match}
    return planetoid | {"cora" for name in names if name in _LINQS}


def read_citations(
    files: list[Path], path: Path | str, preferred: str | None = None
) -> tuple[tf_spline.Graph, list[str]]:
    """Like `read_cora`, for the files of `path`. They must hold one set, or the `preferred` one."""
    if not (sets := citation_sets(files)):
        raise ValueError(f"{path} holds neither Planetoid files (ind.*) nor cora.content and cora.cites.")
    if len(sets) > 1 and preferred not in sets:
        raise ValueError(f"{path} holds several sets: {', '.join(sorted(sets))}. Give each its own folder.")
    names = [f"ind.{preferred if preferred in sets else min(sets)}.{part}" for part in _PLANETOID]
    if any(file.name.lower() in names for file in files):
        return _read_planetoid(*(_only_file(name, files, path) for name in names))
    return _read_linqs(*(_only_file(name, files, path) for name in _LINQS))


def _only_file(name: str, files: list[Path], path: Path | str) -> Path:
    matches = [file for file in files if file.name.lower() == name]
    if len(matches) != 1:
        raise ValueError(f"{path} must hold one file named {name}, but has {len(matches)}.")
    return matches[0]


def _read(file: Path, decode: Callable[[bytes], Any]) -> Any:
    try:
        return decode(bounded.read_bytes(file, _MAX_BYTES))
    except ValueError as error:
        raise ValueError(f"Cannot read {file}: {error}") from None


def _read_linqs(content: Path, cites: Path) -> tuple[tf_spline.Graph, list[str]]:
    nodes: dict[str, int] = {}
    features: list[np.ndarray] = []
    classes = []
    for place, words in _rows(content):
        width = len(features[0]) + 2 if features else max(len(words), 3)
        if len(words) != width:
            raise ValueError(
                f"{place} has {len(words)} values, not {width}: an id, the features and a class."
            )
        if words[0] in nodes:
            raise ValueError(f"{place} repeats the paper {words[0]}.")
        try:
            features.append(np.array(words[1:-1], dtype=np.float32))
        except ValueError as error:
            raise ValueError(f"{place} has a feature that is not a number: {error}") from None
        nodes[words[0]] = len(nodes)
        classes.append(words[-1])

    citations = []
    for place, words in _rows(cites):
        if len(words) != 2 or not all(word in nodes for word in words):
            raise ValueError(
                f"{place} should hold two ids from {content.name}, but is {' '.join(words)[:80]!r}."
            )
        citations.append([nodes[word] for word in words])
    # "Theory" and "theory" are one class. As objects, one long name does not widen all the others.
    lowered = np.array([name.lower() for name in classes], object)
    _, firsts, labels = np.unique(lowered, return_index=True, return_inverse=True)
    graph = tf_spline.Graph(tf_spline.data.undirected_edges(citations), x=features, node_labels=labels)
    return graph, [classes[first] for first in firsts]


def _rows(file: Path) -> Iterator[tuple[str, list[str]]]:
    """Yields the location and the values of each line that has any."""
    lines = _read(file, lambda content: content.decode("utf-8-sig", "replace")).splitlines()
    rows = [(number, re.findall(r'[^\s,;"]+', line)) for number, line in enumerate(lines, start=1)]
    if not any(words for _, words in rows):
        raise ValueError(f"{file} is empty.")
    return ((f"Line {number} of {file}", words) for number, words in rows if words)


def _read_planetoid(*files: Path) -> tuple[tf_spline.Graph, list[str]]:
    *pickles, test_index = files
    allx, tx, ally, ty, neighbours = (_read(file, unpickle) for file in pickles)
    test_rows = [word for _, words in _rows(test_index) for word in words]
    try:
        x, one_hot = np.concatenate([allx, tx]), np.concatenate([ally, ty])
        # The rows of tx and ty belong to the nodes that test.index lists, in that order.
        nodes = np.concatenate([np.arange(len(allx)), np.array(test_rows, dtype=np.int64)])
        if not len(x) == len(one_hot) == len(nodes) == len(np.unique(nodes[nodes >= 0])):
            raise ValueError(f"the labels and {test_index.name} must cover each of the {len(x)} nodes once")
        count = max([nodes.max(), *neighbours]) + 1
        check_shape((count, x.shape[1]))
        features, labels = np.zeros((count, x.shape[1]), x.dtype), np.full(count, -1)
        features[nodes], labels[nodes] = x, np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), -1)
        citations = [(node, other) for node, others in neighbours.items() for other in others]
        edges, mask = tf_spline.data.undirected_edges(citations), labels >= 0
        graph = tf_spline.Graph(edges, x=features, node_labels=labels, mask=None if mask.all() else mask)
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"The Planetoid files in {test_index.parent} do not fit together: {error}") from None
    return graph, [str(number) for number in range(one_hot.shape[1])]
