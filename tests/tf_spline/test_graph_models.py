"""Whole models on graphs: tracing, saving and the example."""

import subprocess
import sys

import keras
import numpy as np
import pytest

import tf_spline
from keras_models import splinecnn
from keras_models.recipes import fitting
from tests.support.checks import ROOT
from tests.support.graph_samples import bumpy_sheet, one_batch, random_graph
from tf_spline.layers import (
    Cartesian,
    Degree,
    GlobalGraphPool,
    GraclusPool,
    GraphNormalization,
    Spherical,
    SplineConv,
    Unpool,
    VoxelPool,
)

RELOAD = """
import keras, numpy as np, tensorflow as tf
import tf_spline

batch = dict(np.load("batch.npz"))
np.save("keras.npy", keras.saving.load_model("model.keras").predict_on_batch(batch))
served = tf.saved_model.load("saved_model")
np.save("saved_model.npy", served.serve(batch))
batch["edges"][3, 0] = 1000
try:
    served.serve(batch)
except tf.errors.InvalidArgumentError as error:
    print(error.message)
"""


def model_of_every_layer(graph, last=None):
    keras.utils.set_random_seed(0)
    inputs = tf_spline.data.graph_inputs(graph)
    x, edges, counts = inputs["x"], inputs["edges"], inputs["node_counts"]
    for options in ({}, {"local": True}, {"max_value": (1, 2, 3)}):
        x = SplineConv(4, 3)([x, edges, Cartesian(**options)([inputs["positions"], edges, counts])])
    x = SplineConv(4, 2)([GraphNormalization(0.1)([x, counts]), edges, Degree("target")([edges, counts])])
    *coarse, cluster = GraclusPool(2, seed=1)([x, edges, inputs["positions"], counts])
    x = Unpool()([coarse[0], cluster])
    x, edges, positions, counts, _ = VoxelPool((1, 2, 3))([x, edges, inputs["positions"], counts])
    x = SplineConv(4, 2)([x, edges, Spherical()([positions, edges, counts])])
    logits = keras.layers.Dense(3)(GlobalGraphPool("max")([x, counts]))
    model = keras.Model(inputs, last(logits) if last else logits)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def graphs_of(sizes):
    rng = np.random.default_rng(0)
    return [random_graph(rng, nodes, label=nodes % 3) for nodes in sizes]


def test_new_graph_sizes_cause_no_retracing():
    class CountTraces(keras.layers.Identity):
        traces = 0

        def call(self, x):
            CountTraces.traces += 1
            return x

    # Keras traces for the first batch's sizes, and once more, for all sizes, when it meets others.
    graphs = graphs_of(range(3, 6))
    model = model_of_every_layer(graphs[0], CountTraces())
    model.fit(tf_spline.data.graph_dataset(graphs, 2), verbose=0, shuffle=False)
    traces = CountTraces.traces
    model.fit(tf_spline.data.graph_dataset(graphs_of(range(40)), 3, True), epochs=2, verbose=0, shuffle=False)
    assert 0 < traces == CountTraces.traces


def test_saved_models_reload_in_a_fresh_process_on_other_graphs(tmp_path, monkeypatch):
    graphs = graphs_of([5, 8])
    model = model_of_every_layer(graphs[0])
    model.train_on_batch(*one_batch(graphs))
    model.save(tmp_path / "model.keras")
    model.export(str(tmp_path / "saved_model"), verbose=False)
    batch, _ = one_batch(graphs_of([30, 0, 1, 17]))
    np.savez(tmp_path / "batch.npz", **batch)

    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    result = subprocess.run([sys.executable, "-c", RELOAD], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "1000" in result.stdout
    for name in ("keras.npy", "saved_model.npy"):
        np.testing.assert_allclose(np.load(tmp_path / name), model(batch), atol=1e-5)


@pytest.mark.parametrize(
    "build",
    [
        lambda graph: splinecnn.node_classifier(graph, 3),
        lambda graph: splinecnn.graph_classifier(graph, 3, filters=(4, 4)),
        lambda graph: splinecnn.correspondence_network(graph, filters=(4, 4)),
        lambda graph: splinecnn.segmentation_network(graph, 3, filters=(4, 4), kernel_size=2),
    ],
    ids=["node", "graph", "correspondence", "segmentation"],
)
@pytest.mark.filterwarnings("ignore:.*Ignored fields")
def test_a_graphs_prediction_does_not_depend_on_its_batch(build):
    keras.utils.set_random_seed(0)
    graphs = graphs_of([6, 25, 1])
    model = build(graphs[0])
    alone = np.concatenate([model(one_batch([graph])[0]) for graph in graphs])
    np.testing.assert_allclose(model(one_batch(graphs)[0]), alone, atol=1e-3)
    with pytest.raises(ValueError, match="needs graphs with"):
        build(tf_spline.Graph(positions=np.ones((3, 2))))


def test_the_u_net_learns_to_label_vertices_from_the_shape_alone():
    def roof(side):
        vertices, faces = bumpy_sheet(side, pose=side)
        vertices[:, 2] = -np.abs(vertices[:, 0] - side // 2)
        edges = tf_spline.data.edges_from_faces(faces)
        return tf_spline.Graph(edges, positions=vertices, node_labels=np.arange(side**2) >= side // 2 * side)

    model = splinecnn.segmentation_network(roof(4), 2, filters=(8, 8), kernel_size=3)
    fitting.compile_classifier(model, fitting.adam(0.02))
    model.fit(tf_spline.data.graph_dataset([roof(6), roof(8)], 2).repeat(40), shuffle=False, verbose=0)
    unseen = roof(12)
    assert np.mean(np.argmax(model(one_batch([unseen])[0]), axis=1) == unseen.node_labels) > 0.9
