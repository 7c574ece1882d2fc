"""`graph_dataset` with `load`."""

import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support.graph_samples import random_graph, with_all_inputs
from tf_spline import Graph
from tf_spline.data import graph_dataset


def numbered(number, **labels):
    rng = np.random.default_rng(int(number))
    return with_all_inputs(rng, random_graph(rng, int(number) % 5, **labels))


def assert_same_epochs(actual, expected):
    assert actual.element_spec == expected.element_spec and len(actual) == len(expected)
    for _ in range(2):
        tf.nest.map_structure(
            np.testing.assert_array_equal, list(actual), list(expected), expand_composites=True
        )


@pytest.mark.parametrize(
    "labels",
    [
        lambda n: {"label": n},
        lambda n: {"node_labels": np.arange(n % 5), "mask": np.arange(n % 5) % 2},
        lambda n: {"label": {"a": np.nan if n == 9 else n, "b": n / 2 if n % 3 else None}},
    ],
)
def test_loading_gives_the_batches_of_graphs_in_memory(labels):
    def load(number):
        time.sleep(number % 3 / 1000)  # So that the threads finish out of order.
        return numbered(number, **labels(number))

    options = {"batch_size": 4, "shuffle": True, "seed": 3}
    assert_same_epochs(
        graph_dataset(range(21), load=load, **options), graph_dataset(map(load, range(21)), **options)
    )


@pytest.mark.parametrize(
    ("items", "load", "expected"),
    [
        ([(1, 2), (3, 4)], numbered, lambda a, b: (numbered(a), numbered(b))),
        ([("1", "2", 0.5), ("3", "4", 0)], numbered, lambda a, b, y: (numbered(a), numbered(b), y)),
        ([(1, 2), (3, 4)], lambda pair: tuple(map(numbered, pair)), lambda *pair: tuple(map(numbered, pair))),
        ([("1", 7), ("3", 8)], lambda row: numbered(row[0], label=row[1]), lambda a, y: numbered(a, label=y)),
    ],
)
def test_load_takes_the_members_of_a_tuple_or_all_of_it(items, load, expected):
    assert_same_epochs(graph_dataset(items, 2, load=load), graph_dataset([expected(*x) for x in items], 2))


def test_items_are_loaded_only_as_needed_and_unread_iterators_advance_the_shuffle():
    loaded = []

    def load(number):
        loaded.append(number)
        return Graph(x=[[0]], label=number)

    data = graph_dataset(range(1000), 2, shuffle=True, seed=0, load=load, workers=3)
    unread = [iter(data) for _ in range(3)]
    time.sleep(0.1)
    assert loaded == [0] and unread
    fourth = iter(data)
    _, labels = next(fourth)
    time.sleep(0.1)
    assert len(loaded) < 16
    again = graph_dataset(range(1000), 2, shuffle=True, seed=0, load=load)
    np.testing.assert_array_equal(labels, [next(iter(again))[1] for _ in range(4)][-1])


def test_items_are_loaded_in_parallel():
    barrier = threading.Barrier(4, timeout=20)

    def load(_):
        if threading.current_thread() is not threading.main_thread():
            barrier.wait()
        return Graph(x=[[0]])

    assert len(list(graph_dataset(range(8), load=load, workers=4))) == 8


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (Path("absent.ply").read_bytes, r"Cannot load item 2 \('c'\). FileNotFoundError.*absent.ply"),
        (lambda: next(iter([])), r"Cannot load item 2 \('c'\). StopIteration"),
        (lambda: None, r"item 2 \('c'\).*must be a tf_spline.Graph"),
        (lambda: Graph(x=[[1, 2]], label=1), r"same widths.*item 2 \('c'\) is Graph\(x=\[1, 2\]"),
        (lambda: Graph(x=[[1]], label=np.nan), "name the task.*item 2"),
        (lambda: Graph(x=[[1]], label=0.5), "fractions.*item 2"),
        (lambda: Graph(x=[[1]], label=1, node_labels=[1]), r"lacks the tasks \['node_labels'\].*item 2"),
    ],
)
def test_a_bad_item_is_named(bad, message):
    data = graph_dataset(["a", "b", "c"], load=lambda name: bad() if name == "c" else Graph(x=[[1]], label=1))
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        list(data)


def test_a_bad_first_item_is_named_at_once():
    with pytest.raises(ValueError, match=r"item 0 .*'1', 'x'.* ValueError.*'x'\n.*whole tuple.*TypeError"):
        graph_dataset([("1", "x")], load=numbered)
