import keras
import numpy as np
import pytest

from tf_spline import Graph
from tf_spline.data import split_graphs
from tf_spline.data.split import merge_groups, split_rows


@pytest.mark.parametrize("classes", [1, 2, 50, 100])
def test_parts_have_their_shares_and_every_graph_once(classes):
    graphs = [Graph([[0, 1]], label=number % classes) for number in range(100)]
    parts = split_graphs(graphs, [0.7, 0.1, 0.2], seed=1)
    assert [len(part) for part in parts] == [70, 10, 20]
    assert sorted(id(graph) for part in parts for graph in part) == sorted(map(id, graphs))


def test_a_rare_class_is_divided_like_the_others():
    graphs = [Graph([[0, 1]], label=int(number < 10)) for number in range(200)]
    for seed in range(10):
        assert [sum(g.label for g in part) for part in split_graphs(graphs, [0.8, 0.2], seed=seed)] == [8, 2]


def test_seeds_determine_the_split():
    def drawn(seed=None):
        return split_graphs(range(50), [0.5, 0.5], seed=seed)

    assert drawn(1) == drawn(1) != drawn(2)
    first, second = drawn(), drawn()
    keras.utils.set_random_seed(0)
    assert drawn() == first != second


@pytest.mark.parametrize("seed", range(20))
def test_groups_are_not_split_and_every_part_has_every_class(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(30), rng.integers(1, 20, 30))
    classes = np.digitize(groups, [1, 4, 10])  # Of 1, 3, 6 and 20 groups.
    parts = split_rows(groups, [0.1, 0.8, 0.1], classes, seed)
    assert sorted(np.concatenate(parts)) == list(range(len(groups)))
    assert sum(len(set(groups[rows])) for rows in parts) == 30
    assert [set(classes[rows]) for rows in parts] == [{1, 2, 3}, {0, 1, 2, 3}, {1, 2, 3}]


def test_a_repeated_graph_stays_in_one_part():
    train, test = split_graphs([Graph([[0, 1]]) for _ in range(10)] * 2, [0.5, 0.5])
    assert len(train) == len(test) == 10 and not set(train) & set(test)


def test_no_part_is_empty():
    assert sorted(map(len, split_graphs("abc", [0.98, 0.01, 0.01]))) == [1, 1, 1]


def test_groups_merge_transitively():
    assert merge_groups([0, 0, 1, 1, 2, 3], "abbcde").tolist() == [0, 0, 0, 0, 1, 2]


@pytest.mark.parametrize(
    ("fractions", "groups", "message"),
    [
        ([0.8, 0.1], None, "add up to 1"),
        (0.8, None, "add up to 1"),
        ([1.5, -0.5], None, "positive"),
        ([0.5, 0.5], "ab", "a key for each of the 4"),
        ([0.5, 0.5], "aaaa", "at least 2 independent"),
        ([0.5, 0.5], np.array([1, 2, np.nan, np.nan]), "NaN"),
    ],
)
def test_bad_arguments_are_named(fractions, groups, message):
    with pytest.raises(ValueError, match=message):
        split_graphs(range(4), fractions, groups)
