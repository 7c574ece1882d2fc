"""Many small graphs in one file of plain arrays, which loads without running any code."""

from pathlib import Path

import numpy as np

from tf_spline.storage import atomic_write, read_npz

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # A graph's edges, x and positions.


def write_graphs(file: Path, graphs: list[Arrays]) -> None:
    edges, x, positions = map(np.concatenate, zip(*graphs, strict=True))
    ends = np.cumsum([[len(array) for array in graph] for graph in graphs], axis=0)
    edges = edges.astype(np.min_scalar_type(edges.max(initial=0)))
    with atomic_write(file) as temporary:
        np.savez(temporary, edges=edges, x=x, positions=positions, ends=ends)


def read_graphs(file: Path) -> list[Arrays]:
    try:
        stored = read_npz(file)
        fields = zip(("edges", "x", "positions"), stored["ends"].T, strict=True)
        return list(zip(*(np.split(stored[name], ends[:-1]) for name, ends in fields), strict=True))
    except (ValueError, KeyError) as error:
        raise ValueError(f"The cached graphs in {file} are damaged ({error}). Delete the file.") from None
