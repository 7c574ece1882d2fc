"""Weights from PyTorch Geometric, and agreement with that library where it is installed."""

import numpy as np
import pytest

from tests.support.graph_samples import apply, one_batch, random_graph
from tf_spline.layers import Cartesian, Degree, Distance, GraclusPool, Polar, Spherical, SplineConv, VoxelPool

pytestmark = pytest.mark.filterwarnings("ignore:.*(torch|non-optimized CPU version)")


def built_layer(**options):
    layer = SplineConv(3, [2, 5], **options)
    layer.build([(None, 4), (None, 2), (None, 2)])
    return layer


@pytest.fixture
def state(rng):
    shapes = {"weight": (10, 4, 3), "lin.weight": (3, 4), "bias": (3,)}
    weights = {name: rng.normal(size=shape).astype("float32") for name, shape in shapes.items()}
    return weights | {"kernel_size": np.array([2, 5]), "is_open_spline": np.ones(2, np.uint8)}


def test_both_names_of_the_root_weight_load_from_a_whole_models_state(state):
    expected = [state["weight"], state["lin.weight"].T, state["bias"]]
    older = dict(zip(["weight", "root", "bias"], expected, strict=True))
    for entries in (state, older):
        layer = built_layer()
        layer.load_pyg_state({f"a.{name}": value for name, value in entries.items()} | {"b.bias": 0}, "a.")
        for actual, wanted in zip(layer.get_weights(), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, {"kernel_size": [5, 2]}, r"kernel_size \[5, 2\], but the layer has \[2, 5\]"),
        ({"is_open_spline": False}, {}, "is_open_spline"),
        ({"root_weight": False}, {}, r"exactly \['weight', 'bias'\]"),
        ({}, {"bias": np.ones(4)}, r"`bias` must have shape \(3,\)"),
        ({}, {"lin.weight": np.ones((4, 3))}, r"must have shape \(3, 4\)"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(state, options, change, message):
    layer = built_layer(**options)
    before = layer.kernel.numpy()
    with pytest.raises(ValueError, match=message):
        layer.load_pyg_state(state | change)
    np.testing.assert_array_equal(layer.kernel, before)
    with pytest.raises(ValueError, match="Build the layer first"):
        SplineConv(3, 2).load_pyg_state(state)


def pyg_data(graph):
    torch, pyg = pytest.importorskip("torch"), pytest.importorskip("torch_geometric")
    edge_index = torch.tensor(graph.edges.T.copy()).long()
    return pyg, pyg.data.Data(torch.tensor(graph.x), edge_index, pos=torch.tensor(graph.positions))


@pytest.mark.parametrize(
    ("make", "name", "options", "axes"),
    [
        (Cartesian, "Cartesian", {}, 3),
        (lambda: Cartesian(max_value=99), "Cartesian", {"max_value": 99}, 2),
        (lambda: Cartesian(local=True), "LocalCartesian", {}, 2),
        (Polar, "Polar", {}, 2),
        (lambda: Polar(max_value=99), "Polar", {"max_value": 99}, 2),
        (Spherical, "Spherical", {}, 3),
        (Distance, "Distance", {}, 3),
        (lambda: Degree("target"), "TargetIndegree", {}, 3),
    ],
)
def test_coordinates_agree(rng, make, name, options, axes):
    graph = random_graph(rng, 50)
    graph = graph.replace(
        positions=graph.positions[:, :axes], edges=graph.edges[np.ptp(graph.edges, axis=1) > 0]
    )
    pyg, data = pyg_data(graph)
    expected = getattr(pyg.transforms, name)(**options)(data).edge_attr
    np.testing.assert_allclose(apply(make(), one_batch([graph])), expected.numpy(), atol=2e-6)


@pytest.mark.parametrize("make", [lambda: GraclusPool(2), lambda: VoxelPool(5)])
def test_pooling_the_same_clusters_agrees(rng, make):
    graph = random_graph(rng, 50)
    pyg, data = pyg_data(graph)
    x, edges, positions, _, cluster = (tensor.numpy() for tensor in apply(make(), one_batch([graph])))
    expected = pyg.nn.max_pool(data.edge_index.new_tensor(cluster), data)
    np.testing.assert_array_equal(x, expected.x.numpy())
    np.testing.assert_allclose(positions, expected.pos.numpy(), atol=1e-5)
    assert sorted(edges.tolist()) == expected.edge_index.T.tolist()


@pytest.mark.parametrize(("aggregation", "degree"), [("mean", 1), ("sum", 2), ("max", 3)])
def test_imported_weights_give_the_same_outputs(rng, monkeypatch, aggregation, degree):
    graph, peer = random_graph(rng, 50), pytest.importorskip("torch_spline_conv")
    pyg, data = pyg_data(graph)
    for name in ("spline_basis", "spline_weighting"):
        monkeypatch.setattr(pyg.nn.conv.spline_conv, name, getattr(peer, name))
    grid = [4, 5, 6], [True, False, True]
    theirs = pyg.nn.SplineConv(4, 4, 3, *grid, degree, aggregation)
    theirs.bias.data += 1
    expected = theirs(data.x, data.edge_index, pyg.transforms.Cartesian()(data).edge_attr)

    inputs = [graph.x, graph.edges, apply(Cartesian(), one_batch([graph]))]
    ours = SplineConv(4, grid[0], degree, grid[1], aggregation)
    ours(inputs)
    ours.load_pyg_state(theirs.state_dict(keep_vars=True))
    np.testing.assert_allclose(ours(inputs), expected.detach().numpy(), atol=1e-5)
