"""EventGraph. tests/cc/test_raw_ops.py also compares its op with a brute-force search."""

import time

import numpy as np
import pytest
import tensorflow as tf

from tests.support.checks import assert_close
from tests.support.raw_ops.draws import Draw
from tests.support.raw_ops.events import event_graph as brute_force
from tf_spline import data, layers
from tf_spline.ops import events as event_ops
from tf_spline.ops import mode


def random_events(rng, count, size=16):
    return np.column_stack([rng.integers(size, size=(count, 2)), rng.integers(4, size=count).cumsum()])


@pytest.mark.parametrize("origin", [0, 2**62, -(2**62)])
def test_each_graph_gets_the_edges_of_the_tree_search(form, rng, origin):
    counts, scale = np.array([700, 0, 1, 60]), [1, 0.5, 2**-7]
    recordings = [random_events(rng, count) for count in counts]
    graphs = [data.event_graph(each.astype(float), 3, 8, scale) for each in recordings]
    expected = data.as_batch(graphs)
    edges, pseudo = layers.EventGraph(3, 8, scale)(
        [np.concatenate(recordings) + np.array([0, 0, origin]), counts]
    )
    np.testing.assert_array_equal(edges, expected["edges"])
    assert_close(pseudo, expected["pseudo"], 1e-7)


@pytest.mark.parametrize("seed", range(8))
def test_the_portable_form_agrees_with_brute_force(seed):
    call = Draw(np.random.default_rng(seed)).event_graph()
    arguments = [call[name] for name in ("events", "node_counts", "radius", "k", "scale", "history")]
    with mode.portable_forms():
        edges, pseudo = event_ops.event_graph(*arguments)
    expected = brute_force(**call)
    np.testing.assert_array_equal(edges, expected[0])
    assert_close(pseudo, expected[1], 1e-7)


def test_times_may_span_all_of_int64(form):
    events = np.array([[0, 0, -(2**63)], [0, 0, 2**63 - 2], [0, 0, 2**63 - 1]])
    assert layers.EventGraph(2)([events, np.array([3])])[0].numpy().tolist() == [[1, 2]]


@pytest.mark.parametrize(("order", "k"), [(1, 5), (-1, 5), (1, 300), (1, None)])
def test_event_graph_gives_the_same_for_integers_and_floats(rng, order, k):
    events = random_events(rng, 400)[::order].astype(np.uint16)
    ours, tree = (data.event_graph(each, 3, k, [1, 1, 2**-6]) for each in (events, events.astype(float)))
    np.testing.assert_array_equal(ours.edges, tree.edges)
    assert_close(ours.pseudo, tree.pseudo, 1e-7)


@pytest.mark.parametrize("kind", ["hot pixel", "burst", "bursts at a hot pixel"])
def test_no_recording_is_quadratic(rng, kind):
    events = random_events(rng, 100_000, size=1 if "hot" in kind else 16)
    if "burst" in kind:
        events[:, 2] = np.arange(len(events)) // 50_000
    start = time.process_time()
    edges, _ = layers.EventGraph(3, 16, [1, 1, 1e-6])([events, np.array([len(events)])])
    assert time.process_time() - start < 2  # Comparing all pairs would take a minute.
    assert len(edges) == 16 * 50_000 if "burst" in kind else len(edges) > 16 * 99_900


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([[0, 0, 5], [0, 0, 4]], "sorted by time"),
        ([[0, 0, 0], [2**40, 0, 1]], "Pixel coordinates"),
        ([[0, 0, 0], [0.5, 0, 1]], "whole numbers"),
        (np.float32([[0, 0, 0], [0, 0, 2**25]]), "use int64"),
        ([[0, 0, 0]], "node_counts"),
    ],
)
def test_bad_events_are_named(form, events, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        layers.EventGraph(3)([np.array(events), np.array([2])])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: layers.EventGraph(0), "radius"),
        (lambda: layers.EventGraph(3, 257), "at most 256"),
        (lambda: layers.EventGraph(3, scale=[1, 1]), "3 values"),
        (lambda: layers.EventGraph(3, scale=1e-3), "at most 128 pixels"),
        (lambda: layers.EventGraph(3)([np.zeros((2, 2), int), np.array([2])]), "columns x, y, t"),
    ],
)
def test_bad_arguments_are_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
