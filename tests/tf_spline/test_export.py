"""Portable SavedModels, LiteRT, and training what was exported."""

import os
import re

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_models import rfnn, rfnn_3d, splinecnn
from tests.support.checks import assert_close, run_python
from tests.support.graph_samples import awkward_graphs, one_batch, random_graph
from tf_spline import export_portable, layers
from tf_spline.data import graph_inputs, grid_graph

SERVE = """
import pathlib, sys, numpy as np, tensorflow as tf

for folder in pathlib.Path(sys.argv[1]).iterdir():
    serve = tf.saved_model.load(folder).signatures["serving_default"]
    inputs = dict(np.load(folder / "inputs.npz"))
    np.save(folder / "output.npy", serve(**inputs)["output_0"])
    if "edges" in inputs:
        inputs["edges"][3, 0] = 1000
        try:
            serve(**inputs)
        except tf.errors.InvalidArgumentError as error:
            (folder / "error.txt").write_text(error.message)
assert "tf_spline" not in sys.modules
"""


def shipped_models(rng):
    """Each builder's model, with inputs of other sizes than it was built from."""
    graph, grid = random_graph(rng, 5), grid_graph((4, 6), x=np.zeros((24, 1)))
    graphs = one_batch([*awkward_graphs(), grid_graph((3, 4, 2), x=rng.normal(size=(24, 4)))])
    digits = {"images": rng.random((3, 28, 28, 1), "float32")}
    photos = {"images": rng.random((2, 37, 50, 3), "float32")}
    volumes = keras.Input((14, 17, 12, 1), name="volumes")
    folds = [build(2, volumes.shape[1:]) for build in (rfnn_3d.rfnn_3d, rfnn_3d.cnn_3d)]
    for fold in folds:  # Its last layer starts at zero, which would hide all the others.
        fold.layers[-1].kernel.assign(rng.normal(size=fold.layers[-1].kernel.shape))
    scans = {"volumes": rng.normal(size=(2, *volumes.shape[1:])).astype("float32")}
    return [
        (
            keras.Model(volumes, keras.ops.concatenate([fold(volumes) for fold in folds], 1), name="mri"),
            scans,
        ),
        (splinecnn.node_classifier(graph, 3), graphs),
        (splinecnn.graph_classifier(graph, 3, filters=[4]), graphs),
        (splinecnn.correspondence_network(graph, filters=[4]), graphs),
        (splinecnn.segmentation_network(graph, 3, filters=(4, 4), kernel_size=2), graphs),
        (
            splinecnn.grid_classifier(grid, 3, [4], [5]),
            one_batch([grid]) | {"x": digits["images"][:, 0, :24]},
        ),
        (rfnn.rfnn(), digits),
        (rfnn.cnn_b(), digits),
        (rfnn.rfnin(3, (None, None, 3), order=1, sigma=(1, 2), width=0.02), photos),
    ]


def predict(model, inputs):
    return model(inputs if isinstance(model.input, dict) else next(iter(inputs.values())))


def test_every_shipped_model_serves_without_tf_spline(rng, tmp_path):
    expected = {}
    for model, batch in shipped_models(rng):
        inputs = {x.name: np.array(batch[x.name]) for x in model.inputs}
        expected[model.name] = predict(model, inputs).numpy(), "edges" in inputs
        export_portable(model, tmp_path / model.name)
        np.savez(tmp_path / model.name / "inputs.npz", **inputs)
    run_python("-I", "-c", SERVE, tmp_path, env=os.environ | {"NVIDIA_TF32_OVERRIDE": "0"})
    for name, (output, has_edges) in expected.items():
        scale = np.abs(output).max()
        assert_close(np.load(tmp_path / name / "output.npy") / scale, output / scale, 1e-4)
        assert not has_edges or re.search(
            r"must be in .*row =. .3. .value =. .1000 ", (tmp_path / name / "error.txt").read_text()
        )


def litert_runner(model, folder):
    export_portable(model, folder)
    flatbuffer = tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert()
    run = tf.lite.Interpreter(model_content=flatbuffer).get_signature_runner("serving_default")
    return lambda inputs: run(**inputs)["output_0"]


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
def test_a_spline_model_runs_in_litert_and_xla_where_invalid_input_gives_nan(rng, tmp_path):
    inputs = graph_inputs(random_graph(rng, 3))
    x, edges, positions, counts = (inputs[name] for name in layers.GraclusPool.input_names)
    x = layers.SplineConv(5, 5, activation="relu")([x, edges, layers.Cartesian()([positions, edges, counts])])
    pseudo = layers.Spherical(local=True)([positions, edges, counts])
    x = layers.SplineConv(3, 3, 2, [True, False, True], "max", activation="relu")([x, edges, pseudo])
    model = keras.Model(inputs, layers.GlobalGraphPool("max")([x, counts]))
    run = litert_runner(model, tmp_path)
    for graphs in [random_graph(rng, 4, edges=0)], awkward_graphs(), [random_graph(rng, 40)] * 2:
        batch = {name: value.numpy() for name, value in one_batch(graphs).items()}
        assert_close(run(batch), model(batch), 1e-5)
    loaded = tf.saved_model.load(tmp_path)
    compiled = tf.function(loaded.serve, jit_compile=True)
    assert_close(compiled(batch), model(batch), 1e-5)
    batch["edges"][0] = 0, 40  # between two graphs
    assert np.isnan(run(batch)).all() and np.isnan(compiled(batch)).all()


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
def test_a_structured_model_runs_in_litert(rng, tmp_path):
    model = keras.Sequential(
        [
            keras.Input((None, 9, 2), name="images"),
            layers.StructuredConv2D(3, 1, 2, strides=2, learn_sigma=True, activation="relu"),
            layers.GaussianBasis2D(0.5, 1, padding="full", discretization="discrete"),
        ]
    )
    run = litert_runner(model, tmp_path)
    for shape in (2, 41, 9, 2), (1, 3, 9, 2):
        images = rng.random(shape, "float32")
        assert_close(run({"images": images}), model(images), 1e-5)


class InPython(keras.Layer):
    def call(self, x):
        in_python = tf.function(lambda: tf.numpy_function(np.sort, [x], x.dtype), autograph=False)
        return tf.reshape(in_python(), tf.shape(x))


def test_a_layer_without_a_portable_form_is_refused_by_name(tmp_path):
    native = keras.Sequential([keras.Input((4, 1)), layers.GaussianBasis1D(1, 0)])
    native.export(tmp_path / "native", verbose=False)
    for layer, message in [
        (InPython(name="sorter_1"), "inner/sorter_1 has no portable form.*PyFunc"),
        (
            keras.layers.TFSMLayer(tmp_path / "native", name="frozen"),
            "inner/frozen has no.*TfSplineGaussianBasis",
        ),
    ]:
        model = keras.Sequential([keras.Input((4, 1)), keras.Sequential([layer], name="inner")])
        with pytest.raises(ValueError, match=message):
            export_portable(model, tmp_path / "portable")
        assert not (tmp_path / "portable").exists()


def test_a_subclassed_model_needs_its_signature(tmp_path):
    class Model(keras.Model):
        def build(self, _):
            self.degree = layers.Degree()

        def call(self, inputs):
            return self.degree(inputs)

    model, inputs = Model(), [np.array([[0, 1], [0, 2], [1, 0]]), np.array([3])]
    with pytest.raises(ValueError, match="build it or call it"):
        export_portable(model, tmp_path)
    expected = model(inputs)
    with pytest.raises(ValueError, match="Pass `input_signature`"):
        export_portable(model, tmp_path)
    export_portable(model, tmp_path, [[tf.TensorSpec((None, 2), "int64"), tf.TensorSpec([None], "int64")]])
    np.testing.assert_array_equal(tf.saved_model.load(tmp_path).serve(inputs), expected)


@pytest.mark.parametrize(
    "export",
    [export_portable, lambda model, path: model.export(path, verbose=False)],
    ids=["portable", "native"],
)
def test_a_loaded_saved_model_trains_as_its_original_does(rng, tmp_path, export):
    batch, inputs = (
        one_batch([random_graph(rng, 9), random_graph(rng, 6)]),
        graph_inputs(random_graph(rng, 2)),
    )
    x, edges, positions, counts = (inputs[name] for name in layers.GraclusPool.input_names)
    x = layers.SplineConv(4, 5, activation="elu")([x, edges, layers.Cartesian()([positions, edges, counts])])
    x, _, _, counts, _ = layers.GraclusPool()([x, edges, positions, counts])
    x = keras.layers.Reshape((4, 1))(layers.GlobalGraphPool()([x, counts]))
    model = keras.Model(inputs, layers.StructuredConv1D(2, 1, 1, learn_sigma=True)(x))
    export(model, tmp_path)
    loaded, before = tf.saved_model.load(tmp_path), model(batch)
    for function, owner in (model, model), (loaded.serve, loaded):
        optimizer, variables = keras.optimizers.SGD(0.1), list(owner.trainable_variables)
        for _ in range(2):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((function(batch) - 1) ** 2)
            optimizer.apply(tape.gradient(loss, variables), variables)
    assert np.abs(model(batch) - before).max() > 0.1
    for ours, theirs in zip(loaded.trainable_variables, model.trainable_variables, strict=True):
        assert_close(ours.numpy(), theirs.numpy(), 1e-5)
