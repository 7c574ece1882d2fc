"""The ops and layers inside `tf.function(jit_compile=True)`."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support import gaussian_reference
from tests.support.checks import assert_agree, assert_close, assert_second_order, value_and_gradients
from tests.support.graph_samples import apply, one_batch, random_graph
from tests.support.spline_samples import Case
from tf_spline import layers, ops


def compiled(function, **options):
    return tf.function(function, jit_compile=True, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"aggregation": "mean", "signals": (2,)},
        {"aggregation": "max", "num_targets": 50},
        {"kernel_size": (9, 7), "is_open_spline": [True, False]},
    ],
    ids=["summed-first", "table", "blocks"],
)
def test_spline_conv(rng, options):
    case = Case(rng, **options)
    shapes = [(*case.arrays[0].shape[:-2], None, 5), case.arrays[1].shape, (None, 2)]
    signature = [tf.TensorSpec(shape, "float64") for shape in shapes]
    assert_agree(compiled(case.ours, input_signature=signature), case.reference, case.arrays)


def test_structured_conv_on_a_short_and_a_long_axis(rng):
    options = {"sigma": 1.2, "order": 1, "strides": (1, 2)}
    assert_agree(
        compiled(lambda *both: ops.structured_conv(*both, **options)),
        lambda *both: gaussian_reference.structured_conv(*both, **options),
        [rng.normal(size=(2, 5, 150, 2)), rng.normal(size=(3, 2, 4))],
    )


def test_second_order_through_both_convolutions(rng):
    case = Case(rng, nodes=5, edges=9, channels=(2, 2), kernel_size=(4,), degree=2)
    layer = layers.StructuredConv1D(2, 1, 1, learn_sigma=True, dtype="float64")
    layer.build((None, None, 2))
    assert_second_order(lambda *leaves: layer(case.ours(*leaves)[None]), case.arrays, compiled)


def test_invalid_input_makes_a_convolution_and_its_gradients_nan(rng):
    case = Case(rng)
    conv = compiled(lambda edges, x, weight, pseudo: ops.spline_conv(x, edges, pseudo, weight, (4, 5)))

    def results(edge=(0, 1), u=0.5):
        case.edges[7], case.arrays[2][7, 1] = edge, u
        return value_and_gradients(lambda *leaves: conv(case.edges, *leaves), case.arrays)

    assert all(np.isfinite(each).all() for each in results())
    for change in [{"edge": (30, 0)}, {"edge": (0, -1)}, {"edge": (0, 2**32)}, {"u": 1.01}, {"u": np.nan}]:
        out, *gradients = results(**change)
        assert np.isnan(out).all() and all(np.isnan(gradient).any() for gradient in gradients), change


def test_layers_give_their_usual_results_or_nan(rng):
    batch = {name: value.numpy() for name, value in one_batch([random_graph(rng, 6)] * 2).items()}
    batch |= {"cluster": np.arange(5), "weight_index": np.zeros((12, 4), int), "basis": batch["x"]}
    spoilers = [
        (layers.Spherical(), "positions", np.inf),
        (layers.Cartesian(local=True), "edges", [0, 7]),
        (layers.Degree(), "edges", [0, 12]),
        (layers.GraphNormalization(), "node_counts", 5),
        (layers.GlobalGraphPool("max"), "node_counts", 7),
        (layers.Unpool(), "cluster", 12),
        (layers.SplineWeighting(2, 3), "weight_index", 3),
    ]
    expected = [apply(layer, batch) for layer, *_ in spoilers]
    run = compiled(
        lambda batches: [apply(layer, b) for (layer, *_), b in zip(spoilers, batches, strict=True)]
    )
    for ours, theirs in zip(run([batch] * len(spoilers)), expected, strict=True):
        assert_close(ours, theirs, 1e-5)
    spoiled = [batch | {name: batch[name].copy()} for _, name, _ in spoilers]
    for each, (_, name, value) in zip(spoiled, spoilers, strict=True):
        each[name][0] = value
    assert [np.isnan(out).all() for out in run(spoiled)] == [True] * len(spoilers)


def test_the_nan_survives_relu_and_pooling(rng):
    graph, conv, pool = random_graph(rng, 6), layers.SplineConv(3, 2), layers.GlobalGraphPool("max")
    inputs = [graph.x, graph.edges, np.full((18, 1), 2, "float32")]
    conv.build([each.shape for each in inputs])
    model = compiled(lambda inputs: pool([tf.nn.relu(conv(inputs)), tf.constant([6])]))
    assert np.isnan(model(inputs)).all()


@pytest.mark.parametrize("make", [layers.GraclusPool, lambda: layers.VoxelPool(1)])
def test_pooling_says_why_it_cannot_be_compiled(rng, make):
    layer = make()
    with pytest.raises(ValueError, match="cannot run under jit_compile=True"):
        compiled(lambda batch: apply(layer, batch))(one_batch([random_graph(rng, 4)]))
