import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support import spline_reference
from tests.support.checks import assert_close, run_python
from tf_spline.layers import SplineBasis, SplineConv, SplineWeighting


def random_graph(rng, nodes=12, edges=40):
    x, pseudo = rng.normal(size=(nodes, 3)), rng.random((edges, 2))
    return [x.astype("float32"), rng.integers(0, nodes, (edges, 2)), pseudo.astype("float32")]


def graph_inputs():
    return [keras.Input((3,)), keras.Input((2,), dtype="int64"), keras.Input((2,))]


def stacked_model():
    x, edges, pseudo = inputs = graph_inputs()
    for filters in 8, 6, 4:
        x = SplineConv(filters, 4, degree=2, is_open_spline=(True, False), activation="elu")(
            [x, edges, pseudo]
        )
    at_sources = keras.ops.take(x, edges[:, 0], axis=0)
    messages = SplineWeighting(2, (3, 3))([at_sources, *SplineBasis(3)(pseudo)])
    return keras.Model(inputs, messages)


@pytest.mark.parametrize("signals", [(), (2,)])
@pytest.mark.parametrize("bipartite", [False, True])
def test_layer_follows_its_equation(rng, signals, bipartite):
    x, pseudo = rng.normal(size=(*signals, 12, 3)), rng.random((40, 2))
    x_target = rng.normal(size=(*signals, 5, 7)) if bipartite else x
    edges = rng.integers(0, (12, 5), (40, 2))
    layer = SplineConv(
        4, (4, 5), 2, (True, False), activation="tanh", bias_initializer="ones", dtype="float64"
    )
    out = layer([x, edges, pseudo, x_target][: 3 + bipartite])
    kernel, root_kernel, bias = layer.get_weights()
    options = (4, 5), (True, False), 2, "mean", x_target.shape[-2]
    neighbours = spline_reference.spline_conv(tf.constant(x), edges, tf.constant(pseudo), kernel, *options)
    assert_close(out, np.tanh(neighbours + x_target @ root_kernel + bias), 1e-12)


def test_default_weights(rng):
    layer = SplineConv(200, 5)
    layer(random_graph(rng))
    assert [w.name for w in layer.weights] == ["kernel", "root_kernel", "bias"]
    for weight, limit in zip(layer.get_weights(), [(25 * 3) ** -0.5, 3**-0.5, 0], strict=True):
        assert 0.97 * limit <= np.abs(weight).max() <= limit * (1 + 1e-6)


def test_options_survive_the_config(rng):
    layer = SplineConv(
        np.int64(4),
        np.array([3, 4]),
        aggregation="max",
        use_bias=False,
        kernel_regularizer="l2",
        kernel_constraint="non_neg",
    )
    copy = SplineConv.from_config(json.loads(json.dumps(layer.get_config())))
    copy(random_graph(rng))
    assert copy.get_config() == layer.get_config()
    assert [w.shape for w in copy.weights] == [(12, 3, 4), (3, 4)]
    assert len(copy.losses) == 2 and copy.kernel.constraint is not None


def test_layers_on_one_graph_share_one_plan(rng):
    # A session runs the same graph optimiser as a function does, and says which ops it then executed.
    graph = random_graph(rng)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        model = stacked_model()
        inputs = [tf.compat.v1.placeholder(i.dtype, i.shape) for i in model.inputs]
        gradients = tf.gradients(model(inputs), [w.value for w in model.trainable_weights])
        session.run(tf.compat.v1.global_variables_initializer())
        metadata, options = tf.compat.v1.RunMetadata(), tf.compat.v1.RunOptions(output_partition_graphs=True)
        session.run(gradients, dict(zip(inputs, graph, strict=True)), options, metadata)
    executed = [node.op for partition in metadata.partition_graphs for node in partition.node]
    assert (executed.count("TfSplineConv"), executed.count("TfSplinePlan")) == (3, 1)
    assert "TfSplineConvPseudoGrad" not in executed


def test_subclassed_model_fits_graphs_of_many_sizes_without_retracing(rng):
    traces = []

    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.conv = SplineConv(3, 3)

        def call(self, inputs):
            traces.append(1)
            return self.conv(list(inputs))

    graphs = [tuple(random_graph(rng, nodes, 3 * nodes)) for nodes in range(4, 14)]
    specs = tuple(tf.TensorSpec(i.shape, i.dtype) for i in graph_inputs())
    dataset = tf.data.Dataset.from_generator(
        lambda: ((g, g[0]) for g in graphs), output_signature=(specs, specs[0])
    )
    model = Model()
    model.compile(keras.optimizers.Adam(0.05), "mse")
    assert not model.conv.supports_jit
    losses = model.fit(dataset, epochs=8, shuffle=False, verbose=0).history["loss"]
    assert len(traces) <= 4  # Keras itself traces the first step several times
    assert losses[-1] < 0.05 * losses[0]


def test_saved_models_reload_in_a_fresh_process(rng, tmp_path):
    model = stacked_model()
    model(random_graph(rng))
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "saved", verbose=False)
    other = random_graph(rng, nodes=31, edges=77)
    np.savez(tmp_path / "case.npz", *other, model(other))
    script = """
import sys, keras, numpy as np, tensorflow as tf, tf_spline
*graph, expected = np.load(sys.argv[1] + "/case.npz").values()
saved = tf.saved_model.load(sys.argv[1] + "/saved")
for model in keras.models.load_model(sys.argv[1] + "/model.keras"), saved.serve:
    print(np.abs(model(graph) - expected).max())
"""
    errors = [float(line) for line in run_python("-c", script, tmp_path).split()]
    assert len(errors) == 2 and max(errors) < 1e-4


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda g: SplineConv(0, 3), "filters must be"),
        (lambda g: SplineConv(4, 2.5), "kernel_size.*got 2.5"),
        (lambda g: SplineConv(4, 3, degree=3), "at least 4, got 3"),
        (lambda g: SplineConv(4, 3, aggregation="add"), "aggregation must be one of"),
        (lambda g: SplineConv(4, 3)(g[0]), "takes the list"),
        (lambda g: SplineConv(4, 3)([g[0], g[1].T, g[2]]), "transpose"),
        (lambda g: SplineConv(4, (3, 3, 3))(g), "pseudo has 2 columns"),
        (lambda g: SplineConv(4, 3)([*g, g[0][None]]), "both of shape"),
    ],
)
def test_bad_arguments(rng, make, message):
    with pytest.raises(ValueError, match=message):
        make(random_graph(rng))


@pytest.mark.parametrize("is_built", [False, True], ids=["new", "built"])
@pytest.mark.parametrize(
    ("make", "names"),
    [
        (lambda: SplineConv(4, 3), ["x", "edges", "pseudo", "x_target"]),
        (lambda: SplineWeighting(4, 3), ["x", "basis", "weight_index"]),
        (lambda: SplineBasis(3), ["pseudo"]),
    ],
    ids=["conv", "weighting", "basis"],
)
def test_an_input_of_the_wrong_rank_is_named(make, names, is_built):
    def call(layer, **shapes):
        dtypes = {"edges": "int32", "weight_index": "int32"}
        inputs = [tf.zeros(shapes.get(name, (2, 2)), dtypes.get(name, "float32")) for name in names]
        return layer(inputs if len(inputs) > 1 else inputs[0])

    for name in names:
        for shape in (), (2,), (2, 2, 2, 2):
            layer = make()
            if is_built:
                call(layer)
            with pytest.raises(ValueError, match=rf"`{name}`|{name} must"):
                call(layer, **{name: shape})
