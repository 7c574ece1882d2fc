"""Random splits into training, validation and test sets that keep each group in one set."""

import random
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from tf_spline.data.graph import Graph

Item = TypeVar("Item")


def split_graphs(
    graphs: Iterable[Item],
    fractions: Sequence[float],
    groups: Iterable[Hashable] | None = None,
    seed: int | None = None,
) -> list[list[Item]]:
    """Divides graphs at random into disjoint lists, such as a training and a validation set.

    If every graph's `label` is a single integer, the split is stratified by it.

    Example:

    >>> graphs = [tf_spline.Graph([[0, 1]], label=number % 2) for number in range(20)]
    >>> train, validation, test = tf_spline.data.split_graphs(graphs, [0.8, 0.1, 0.1], seed=0)
    >>> len(train), len(validation), sorted(int(graph.label) for graph in test)
    (16, 2, [0, 1])

    Args:
        graphs: the graphs, or anything that stands for them, such as file names.
        fractions: each list's share of the graphs. They add up to 1.
        groups: a key for each graph, such as its subject. Graphs with the same key end up in the same list,
            so the shares are then approximate.
        seed: makes the split repeatable, as `keras.utils.set_random_seed` also does.

    Returns:
        A list for each fraction, none of them empty, with the graphs in their given order.
    """
    if isinstance(graphs, Graph):
        raise TypeError("`graphs` must be several graphs. To split one graph's nodes, give it a `mask`.")
    items = list(graphs)
    if groups is None:  # A graph that is listed twice, as for oversampling, is one group.
        groups = [item if isinstance(item, Graph) else row for row, item in enumerate(items)]
    keys = np.asarray(groups).tolist() if hasattr(groups, "__array__") else list(groups)
    if len(keys) != len(items):
        raise ValueError(f"`groups` needs a key for each of the {len(items)} graphs. Received {len(keys)}.")
    labels = [item.label for item in items if isinstance(item, Graph) and isinstance(item.label, np.ndarray)]
    classes = [label.item() for label in labels if label.size == 1 and label.dtype.kind == "i"]
    strata = classes if len(classes) == len(items) else None
    parts = split_rows(keys, fractions, strata, seed, cover_strata=False)
    return [[items[row] for row in rows] for rows in parts]


def split_rows(
    groups: Iterable[Hashable],
    fractions: Sequence[float],
    strata: Iterable[Hashable] | None = None,
    seed: int | None = None,
    cover_strata: bool = True,
) -> list[np.ndarray]:
    """Returns sorted row numbers for each fraction. No part is empty, and no group is in two.

    Args:
        groups: a key for each row.
        fractions: each part's share of the rows.
        strata: a class for each row. Each class is divided in about the same shares.
        seed: by default, drawn from Python's `random`.
        cover_strata: whether every part gets some of every class, even at the cost of its share. A class
            with too few groups for that goes to the largest parts.
    """
    shares = _normalized_fractions(fractions)
    group = _factorize(groups)
    stratum = np.zeros_like(group) if strata is None else _factorize(strata)
    sizes = np.bincount(group)
    if len(sizes) < len(shares):
        raise ValueError(
            f"A split into {len(shares)} parts needs at least {len(shares)} independent examples or groups. "
            f"Received {len(sizes)}."
        )
    rng = np.random.default_rng(random.getrandbits(64) if seed is None else seed)

    # Systematic sampling, in a random order within each stratum. A mixed group counts for its rarest one.
    rarity = np.lexsort((rng.random(stratum.max() + 1), np.bincount(stratum))).argsort()
    group_rarity = np.full(len(sizes), len(rarity))
    np.minimum.at(group_rarity, group, rarity[stratum])
    parts, deficits = np.empty_like(sizes), np.zeros_like(shares)
    for number in np.lexsort((rng.random(len(sizes)), group_rarity)):
        deficits += shares * sizes[number]
        parts[number] = deficits.argmax()
        deficits[parts[number]] -= sizes[number]

    if cover_strata:
        for each in np.argsort(-rarity):
            _fill_empty_parts(parts, np.unique(group[stratum == each]), sizes, shares)
    _fill_empty_parts(parts, np.arange(len(sizes)), sizes, shares)
    return [np.flatnonzero(parts[group] == part) for part in range(len(shares))]


def merge_groups(*keys: Iterable[Hashable]) -> np.ndarray:
    """Numbers the rows' groups, where rows that agree in any of the `keys` are in the same group.

    >>> merge_groups("aabc", "wxxy").tolist()
    [0, 0, 0, 1]
    """
    from scipy.sparse import coo_array, csgraph

    columns = [_factorize(each) for each in keys]
    firsts = np.concatenate([np.unique(each, return_index=True)[1][each] for each in columns])
    count = len(columns[0])
    links = coo_array((np.ones(len(firsts)), (np.arange(len(firsts)) % count, firsts)), (count, count))
    return csgraph.connected_components(links, directed=False)[1]


def _fill_empty_parts(parts: np.ndarray, members: np.ndarray, sizes: np.ndarray, shares: np.ndarray) -> None:
    """Moves some of the groups `members`, so that each part has one, or else each of the largest parts."""
    wanted = np.argsort(-shares, kind="stable")[: len(members)]
    for part in wanted[~np.isin(wanted, parts[members])]:
        current = parts[members]
        spare = members[(np.bincount(current)[current] > 1) | ~np.isin(current, wanted)]
        parts[spare[sizes[spare].argmin()]] = part


def _normalized_fractions(fractions: Sequence[float]) -> np.ndarray:
    shares = np.asarray(fractions, float)
    if shares.ndim != 1 or not (shares > 0).all() or abs(shares.sum() - 1) > 1e-6:
        raise ValueError(
            f"`fractions` must be positive and add up to 1, as in [0.8, 0.2]. Received: {fractions}"
        )
    return shares / shares.sum()


def _factorize(keys: Iterable[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    result = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
    if any(key != key for key in numbers):
        raise ValueError("Every example needs a group. Received NaN.")
    return result
