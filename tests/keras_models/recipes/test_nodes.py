"""`train nodes`, with `predict` and `evaluate`."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference

from keras_models.datasets.node_tables import NodeData
from keras_models.recipes.nodes import network, training
from tests.support.commands import evaluate, predict, read_run, run
from tests.support.graph_samples import citation_data, write_planetoid


def tables(seed, count=400):
    """A node's `flow` is the weighted sum of `z` over its two incoming edges, in a large unit."""
    rng = np.random.default_rng(seed)
    z, weight, source = rng.normal(size=count), rng.random(2 * count), rng.integers(count, size=2 * count)
    target, kind = np.repeat(np.arange(count), 2), rng.choice(["a", "b"], count)
    flow = np.bincount(target, weight * z[source]) + (kind == "b")
    ids = np.array([f"={number}" for number in range(count)])
    nodes = pd.DataFrame({"id": ids, "z": 5e4 + 1e3 * z, "kind": kind, "flow": 1e3 * flow})
    return nodes, pd.DataFrame({"source": ids[source], "target": ids[target], "weight": weight})


def write(folder, nodes, edges):
    folder.mkdir()
    nodes.to_csv(folder / "nodes.csv", index=False)
    edges.to_csv(folder / "edges.csv", index=False)
    return "--nodes", folder / "nodes.csv", "--edges", folder / "edges.csv"


def test_a_number_from_directed_weighted_edges(tmp_path, capsys):
    (nodes, edges), out = tables(0), tmp_path / "run"
    given = write(tmp_path / "a", nodes.assign(flow=nodes.flow.where(nodes.index % 4 > 0)), edges)
    options = "--label", "flow", "--directed", "--epochs", 60, "--regularization", "light"
    assert run("train", "nodes", *given, *options, "--out", out) == 0
    metrics, table = read_run(out, "predictions.csv"), pd.read_csv(out / "predictions.csv")
    assert table.node.tolist() == ("'" + nodes.id).tolist() and len(metrics["history"]["val_mae"]) == 60
    assert table.split.isna().tolist() == table.label.isna().tolist() == (nodes.index % 4 == 0).tolist()
    test, train = table[table.split == "test"], table.split == "train"
    assert metrics["test_mae"] == pytest.approx(
        reference.mean_absolute_error(test.label, test.prediction), 1e-4
    )
    assert metrics["test_r2"] == pytest.approx(reference.r2_score(test.label, test.prediction), 1e-4)
    assert reference.r2_score(nodes.flow[::4], table.prediction[::4]) > 0.85
    assert metrics["preparation"]["features"]["z"]["mean"] == pytest.approx(nodes.z[train].mean())

    # Other orders of rows and columns, no label, and a new node of a new kind.
    new = pd.concat([nodes[::-1], pd.DataFrame({"id": ["new"], "kind": ["c"]})])[["kind", "z", "id"]]
    again = predict(out, *write(tmp_path / "b", new, edges.iloc[::-1, ::-1]))
    np.testing.assert_allclose(np.double(again["prediction"][-2::-1]), table.prediction, atol=0.01)
    assert again["node"][-1] == "new"

    same = evaluate(out, "--data", tmp_path / "a")
    assert (same["examples"], same["training_examples"]) == (300, 240)
    assert same["held_out"]["test_mae"] == pytest.approx(metrics["test_mae"])
    other = evaluate(out, *write(tmp_path / "c", *tables(1)))
    assert other["test_r2"] > 0.85 and other["training_examples"] == 0
    assert run("predict", out, *write(tmp_path / "d", nodes.drop(columns="z"), edges)[::-2]) == 1
    assert "No column is named 'z'" in capsys.readouterr().err


def test_a_planetoid_set_with_featureless_nodes(tmp_path):
    (x, labels, citations), out = citation_data(), tmp_path / "run"
    folder = write_planetoid(tmp_path / "set", x, labels, citations, "citeseer", absent=[70, 71])
    assert run("train", "nodes", "--data", folder, "--epochs", 15, "--out", out) == 0
    metrics, table = read_run(out, "predictions.csv", "confusion.png"), pd.read_csv(out / "predictions.csv")
    assert metrics["test_accuracy"] > 0.9 and len(metrics["history"]["val_accuracy"]) == 15
    assert table.node[table.label.isna()].tolist() == [70, 71]
    assert table.prediction[70:72].tolist() == labels[70:72].tolist()
    assert sum(each["count"] for each in metrics["per_class"].values()) == sum(table.split == "test")
    assert predict(out, folder)["prediction"] == list(map(str, table.prediction))
    assert evaluate(out, "--data", folder)["held_out"]["per_class"] == metrics["per_class"]


def node_data(labels=(0, 0, 0), classes=None, sides=None, edges=(), **edge_features):
    ids = list(map(str, range(len(labels))))
    return NodeData(
        ids, {}, np.double(labels), classes, sides, np.int32(edges), edge_features, {"label": "y"}
    )


def test_an_undirected_edge_counts_once_however_it_is_listed():
    def graph(directed, **data):
        data = node_data(**data)
        return network.as_graph(data, network.fit_preparation(data, np.arange(3), directed))

    once = graph(False, edges=[[0, 1], [1, 2]], w=np.array([1.0, 2]))
    often = graph(False, edges=[[2, 1], [1, 0], [0, 1], [1, 2]], w=np.array([2.0, 1, 1, 2]))
    np.testing.assert_equal(once.arrays(), often.arrays())
    assert once.edges.tolist() == [[1, 0], [0, 1], [2, 1], [1, 2]]
    directed = graph(True, edges=[[0, 1], [2, 2]])
    assert (directed.edges.tolist(), directed.pseudo[:, -1].tolist()) == ([[1, 0], [0, 1]], [1, 0])


def test_a_drawn_split_is_stratified_and_a_given_one_is_kept():
    labels = np.array([np.nan] * 50 + [0] * 90 + [1] * 10)
    split = training.split_nodes(node_data(labels, ["a", "b"]), seed=0)
    assert sorted(np.concatenate(split)) == list(range(50, 150))
    assert np.bincount(labels[split.test].astype(int)).tolist() == [18, 2] and len(split.validation) == 8
    sides = ["", "test", "train", "validation", "train"]
    split = training.split_nodes(node_data([np.nan, 0, 0, 1, 1], ["a", "b"], sides), seed=0)
    assert [each.tolist() for each in split[:3]] == [[2, 4], [3], [1]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (node_data([1] * 9), "y has 1 values"),
        (node_data(range(9), list("abcdefghi")), "9 classes in 9 nodes.*--label"),
        (node_data(range(4), sides=["train"] * 4), "no labelled node for the test"),
        (
            node_data([0, 0, 1, 1], ["a", "b"], ["train"] * 2 + ["test"] * 2),
            "No training node is of the class b",
        ),
    ],
)
def test_what_cannot_be_learned_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        training.split_nodes(data, seed=0)
