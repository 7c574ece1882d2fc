"""Weights from PyTorch Geometric, and agreement with stored outputs of that library."""

import numpy as np
import pytest

from tests.support.graph_samples import apply, one_batch
from tests.support.pyg import GRID, stored
from tf_spline import Graph
from tf_spline.layers import Cartesian, Degree, Distance, GraclusPool, Polar, Spherical, SplineConv, VoxelPool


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


def batch_of(case):
    return one_batch([Graph(case["edges"], x=case["x"], positions=case["positions"])])


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("cartesian", Cartesian),
        ("cartesian-max-value", lambda: Cartesian(max_value=99)),
        ("local-cartesian", lambda: Cartesian(local=True)),
        ("polar", Polar),
        ("polar-max-value", lambda: Polar(max_value=99)),
        ("spherical", Spherical),
        ("distance", Distance),
        ("target-indegree", lambda: Degree("target")),
    ],
)
def test_coordinates_agree(name, make):
    case = stored(name)
    np.testing.assert_allclose(apply(make(), batch_of(case)), case["pseudo"], atol=2e-6)


@pytest.mark.parametrize(
    ("name", "make"), [("graclus", lambda: GraclusPool(2)), ("voxel", lambda: VoxelPool(5))]
)
def test_pooling_the_same_clusters_agrees(name, make):
    case = stored(name)
    x, edges, positions, _, cluster = (tensor.numpy() for tensor in apply(make(), batch_of(case)))
    np.testing.assert_array_equal(cluster, case["cluster"])
    np.testing.assert_array_equal(x, case["pooled_x"])
    np.testing.assert_allclose(positions, case["pooled_positions"], atol=1e-5)
    assert sorted(edges.tolist()) == case["pooled_edges"].tolist()


@pytest.mark.parametrize(("aggregation", "degree"), [("mean", 1), ("sum", 2), ("max", 3)])
def test_imported_weights_give_the_same_outputs(aggregation, degree):
    case = stored(f"layer-{aggregation}-{degree}")
    inputs = [case["x"], case["edges"], apply(Cartesian(), batch_of(case))]
    layer = SplineConv(4, GRID[0], degree, GRID[1], aggregation)
    layer(inputs)
    layer.load_pyg_state(case, prefix="conv.")
    np.testing.assert_allclose(layer(inputs), case["out"], atol=1e-5)
