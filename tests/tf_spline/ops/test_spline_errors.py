"""Bad input is refused with its cause, by the wrappers and by the raw ops that a SavedModel calls."""

import numpy as np
import pytest
import tensorflow as tf

from tf_spline.ops import mode, spline_basis, spline_conv, spline_weighting
from tf_spline.ops.library import native

REFUSALS = (ValueError, TypeError, tf.errors.InvalidArgumentError)
GRID = {"kernel_size": [3, 3], "is_open_spline": [True, True], "degree": 1}
TENSORS = {
    "x": np.ones((4, 2), "float32"),
    "edges": np.array([[0, 1], [1, 2], [3, 0]]),
    "pseudo": np.full((3, 2), 0.5, "float32"),
    "weight": np.ones((9, 2, 5), "float32"),
}


def with_pseudo(value):
    return {"pseudo": np.array([[0, 1], [0.5, value], [0.5, value]], "float32")}


def with_edge(*edge):
    return {"edges": np.array([[0, 1], [1, 2], edge])}


def raw_inputs(**changes):
    """With the plan of the good graph, which the op must not trust for another."""
    good = {name: tf.constant(value) for name, value in TENSORS.items()}
    plan = native.tf_spline_plan(good["edges"], good["pseudo"], **GRID)
    return good | GRID | {"num_targets": 4, "plan": plan, "aggregation": "sum"} | changes


BAD_CONVOLUTIONS = [
    (with_edge(4, 0), "edge 2 has source 4.* 4 nodes"),
    (with_edge(0, 4), "edge 2 has target 4.* 4 target"),
    (with_edge(0, 2**31 - 2), "edge 2 has target 2147483646"),
    (with_edge(2**32, 0), r"edge 2 is \(4294967296, 0\)"),
    (with_edge(0, -1), r"edge 2 is \(0, -1\).*negative"),
    ({"num_targets": 2}, "edge 1 has target 2"),
    ({"num_targets": -1}, "num_targets must be from 0"),
    ({"num_targets": np.int64(2**40 + 4)}, "num_targets must be from 0"),
    ({"x": np.ones((0, 2), "float32")}, "edge 0 has source 0"),
    (with_pseudo(1.001), "pseudo of edge 1 is 1.001 in dimension 1"),
    (with_pseudo(-0.5), "pseudo of edge 1 is -0.5"),
    (with_pseudo(np.nan), "pseudo of edge 1 is nan"),
    (with_pseudo(np.inf) | {"is_open_spline": [True, False]}, "pseudo of edge 1 is inf.*finite"),
    ({"pseudo": np.zeros((3, 3), "float32")}, "pseudo (has 3 columns|must have shape)"),
    ({"pseudo": np.zeros((2, 2), "float32")}, r"pseudo must have shape \[3, 2\]"),
    ({"pseudo": np.zeros(3, "float32")}, "pseudo must have shape"),
    ({"edges": TENSORS["edges"].T}, "transpose"),
    ({"x": np.ones(4, "float32")}, "x must have shape"),
    ({"weight": np.ones((8, 2, 5), "float32")}, r"weight must have shape \[9, 2, \?\]"),
    ({"weight": np.ones((9, 3, 5), "float32")}, r"weight must have shape \[9, 2, \?\]"),
    ({"kernel_size": [3, 1]}, "kernel_size.* at least 2"),
    ({"kernel_size": [3, 0], "is_open_spline": [True, False]}, "kernel_size.* at least 1"),
    ({"kernel_size": [2**32, 2**32]}, "kernel_size.* too large"),
    ({"is_open_spline": [True] * 3}, "is_open_spline"),
    ({"degree": 4}, "degree must be"),
    ({"aggregation": "median"}, "aggregation"),
]


@pytest.mark.parametrize(("changes", "message"), BAD_CONVOLUTIONS, ids=[m for _, m in BAD_CONVOLUTIONS])
def test_bad_convolutions(changes, message):
    gradient = {
        "winners": np.zeros(0, "int32"),
        "out_grad": np.ones((changes.get("num_targets", 4) % 8, 5), "float32"),
    }
    for call in (
        lambda: spline_conv(**TENSORS | GRID | changes),
        lambda: native.tf_spline_conv(**raw_inputs(**changes)),
        lambda: native.tf_spline_conv_grad(**raw_inputs(**changes), **gradient, needed=[True, True]),
        lambda: native.tf_spline_conv_pseudo_grad(**raw_inputs(**changes), **gradient),
    ):
        with pytest.raises(REFUSALS, match=message):
            call()


@pytest.mark.parametrize("changes", [changes for changes, _ in BAD_CONVOLUTIONS])
def test_the_portable_form_names_the_same_causes(changes):
    cause = rf"\b({'|'.join(changes)})\b|Sources and targets must be in"
    with mode.portable_forms(), pytest.raises(REFUSALS, match=cause):
        spline_conv(**TENSORS | GRID | changes)


def test_a_plan_of_another_graph_is_not_used():
    changes = with_edge(3, 3)
    expected = spline_conv(**TENSORS | GRID | changes, aggregation="sum")
    for plan in raw_inputs()["plan"], tf.zeros_like(raw_inputs()["plan"]), tf.raw_ops.OptionalNone():
        np.testing.assert_array_equal(native.tf_spline_conv(**raw_inputs(**changes, plan=plan)).out, expected)


def test_gradient_ops_check_their_own_inputs():
    inputs = raw_inputs(
        aggregation="max", winners=np.zeros((4, 5), "int32"), out_grad=np.ones((4, 5), "float32")
    )
    for name, value in ("winners", np.zeros((3, 5), "int32")), ("out_grad", np.ones((4, 4), "float32")):
        with pytest.raises(REFUSALS, match=f"{name} must have shape"):
            native.tf_spline_conv_grad(**inputs | {name: value}, needed=[True, True])
    with pytest.raises(REFUSALS, match="needed must have 2 flags"):
        native.tf_spline_conv_grad(**inputs, needed=[True])
    with pytest.raises(REFUSALS, match="basis_grad must have shape"):
        native.tf_spline_basis_grad(TENSORS["pseudo"], np.ones((3, 3), "float32"), **GRID)


def test_float_edges_are_refused():
    with pytest.raises(TypeError, match="edges must be int32 or int64"):
        spline_conv(**TENSORS | GRID | {"edges": np.zeros((3, 2))})


def test_too_many_taps_are_refused_before_any_work():
    with pytest.raises(REFUSALS, match="overflow: 40000 edges with 65536 taps"):
        spline_basis(tf.zeros((40_000, 8)), kernel_size=4, degree=3)


def test_basis_refuses_bad_pseudo():
    with pytest.raises(REFUSALS, match="pseudo of edge 1 is nan"):
        spline_basis(with_pseudo(np.nan)["pseudo"], 3)
    with pytest.raises(REFUSALS, match="1 to 8 dimensions, got 9"):
        spline_basis(tf.zeros((1, 9)), 2)


@pytest.mark.parametrize(
    ("weight_index", "message"),
    [
        ([[0, 1], [2, 9]], "weight_index of edge 1 is 9"),
        ([[0, -1], [2, 3]], "weight_index of edge 0 is -1"),
        ([[0, 2**32], [2, 3]], "weight_index of edge 0 is 4294967296"),
        ([[0], [1]], "weight_index must have shape"),
    ],
)
def test_weighting_refuses_bad_indices(weight_index, message):
    with pytest.raises(REFUSALS, match=message):
        spline_weighting(tf.ones((2, 2)), TENSORS["weight"], tf.ones((2, 2)), np.array(weight_index))
