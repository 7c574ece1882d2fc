import keras
import numpy as np
import pytest

from keras_models.recipes.correspondence import wide_softmax
from tests.support.graph_samples import random_graph
from tf_spline.data import graph_dataset, graph_inputs


@pytest.mark.parametrize("scale", [1, 100], ids=["small-logits", "logits-that-overflow-exp"])
def test_it_trains_and_scores_as_keras_does(monkeypatch, scale):
    monkeypatch.setattr(wide_softmax, "_LOGITS_PER_CHUNK", 7 * 5)
    rng = np.random.default_rng(0)
    graphs = [random_graph(rng, nodes, node_labels=rng.integers(5, size=nodes)) for nodes in (30, 14, 3)]
    data = graph_dataset([graph.replace(x=graph.x * scale) for graph in graphs])

    def train(wide):
        keras.utils.set_random_seed(0)
        inputs = graph_inputs(graphs[0])
        hidden = keras.layers.Dense(8, kernel_regularizer="l2")(inputs["x"])
        model = keras.Model(inputs, keras.layers.Dense(5, bias_initializer="random_normal")(hidden))
        trainer = wide_softmax.WideSoftmaxModel(model) if wide else model
        plain = {"loss": keras.losses.SparseCategoricalCrossentropy(True), "metrics": ["accuracy"]}
        trainer.compile(keras.optimizers.SGD(0.5 / scale**2), **({} if wide else plain))
        history = trainer.fit(data, verbose=0, shuffle=False).history
        scores = trainer.evaluate(data, verbose=0, return_dict=True)
        logs = [history["loss"][0], history["accuracy"][0], scores["loss"], scores["accuracy"]]
        return np.concatenate([logs, *(weight.ravel() for weight in model.get_weights())])

    np.testing.assert_allclose(train(wide=True), train(wide=False), rtol=1e-4, atol=1e-5)
