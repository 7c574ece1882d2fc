"""Many small graphs in one file of plain arrays, which loads without running any code."""

import tempfile
import zipfile
from pathlib import Path

import numpy as np

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # A graph's edges, x and positions.


def write_graphs(file: Path, graphs: list[Arrays]) -> None:
    """The file appears whole or not at all, also when several programs write it at once."""
    edges, x, positions = map(np.concatenate, zip(*graphs, strict=True))
    ends = np.cumsum([[len(array) for array in graph] for graph in graphs], axis=0)
    edges = edges.astype(np.min_scalar_type(edges.max(initial=0)))
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        np.savez(Path(folder) / file.name, edges=edges, x=x, positions=positions, ends=ends)
        (Path(folder) / file.name).replace(file)


def read_graphs(file: Path) -> list[Arrays]:
    try:
        with np.load(file, allow_pickle=False) as stored:
            if sum(member.file_size for member in stored.zip.infolist()) > file.stat().st_size:
                raise ValueError("it claims to hold more than its size")
            fields = zip(("edges", "x", "positions"), stored["ends"].T, strict=True)
            return list(zip(*(np.split(stored[name], ends[:-1]) for name, ends in fields), strict=True))
    except (ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise ValueError(f"The cached graphs in {file} are damaged ({error}). Delete the file.") from None
