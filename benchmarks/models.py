"""Steps of `fit` with the models that we ship, on random data of the real sizes."""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

import tf_spline
from benchmarks import graphs
from benchmarks.stock_layers import with_stock_convolutions
from benchmarks.timing import Step, Workload
from keras_models import rfnn, rfnn_3d, splinecnn
from keras_models.recipes import fitting, superpixels
from keras_models.recipes.correspondence.wide_softmax import WideSoftmaxModel
from tf_spline.data import graph_dataset, knn_edges, undirected_edges

Task = tuple[Callable[[], keras.Model], tf.data.Dataset]


@dataclass
class FitWorkload(Workload):
    make_task: Callable[[np.random.Generator], Task]
    forms: tuple[str, ...]
    steps_per_call: int = 1

    @property
    def stock(self) -> tuple[str, ...]:
        return self.forms

    def prepare(self, rng: np.random.Generator) -> None:
        self.build, self.data = self.make_task(rng)
        self.steps, self.sample = len(self.data), next(iter(self.data))[0]

    def step(self, form: str) -> Step:
        keras.utils.set_random_seed(0)
        model = self.build()
        model = model if form == "ours" else with_stock_convolutions(model, form)
        # The last layer's weights may start at 0, which would hide the rest.
        last, rng = model.layers[-1], np.random.default_rng(0)
        last.set_weights([rng.normal(0, 0.01, weight.shape) for weight in last.weights])
        untrained = model(self.sample)[:100]
        if model.name == "correspondence":
            model = WideSoftmaxModel(model)
            model.compile(fitting.adam(1e-3))
        else:
            fitting.compile_classifier(model, fitting.adam(1e-3), steps_per_execution=self.steps_per_call)

        def epoch() -> list[tf.Tensor]:
            model.fit(self.data, shuffle=False, verbose=0)
            return [untrained]

        return epoch

    def single_step(self) -> Step:
        self.data = self.data.take(1)
        return self.step("ours")


def _correspondence(rng: np.random.Generator) -> Task:
    positions, edges = graphs.surface_mesh(rng, 6890)
    mesh = tf_spline.Graph(edges, positions=positions, node_labels=np.arange(len(positions)))
    return lambda: splinecnn.correspondence_network(mesh), graph_dataset([mesh] * 2)


def _superpixels(rng: np.random.Generator) -> Task:
    def digit() -> tf_spline.Graph:
        positions = 28 * rng.random((rng.integers(70, 81), 2))
        edges = undirected_edges(knn_edges(positions, superpixels.GRAPHS["neighbors"]))
        return tf_spline.Graph(edges, rng.random((len(positions), 1)), positions, label=rng.integers(10))

    digits, recipe = [digit() for _ in range(512)], superpixels.Settings()
    data = graph_dataset(digits * 12, recipe.batch_size, shuffle=True, seed=0)
    return lambda: splinecnn.graph_classifier(digits[0], 10, aggregation=recipe.aggregation), data


def _images(build: Callable[[], keras.Model], shape: tuple[int, ...], steps: int) -> Callable[..., Task]:
    def make(rng: np.random.Generator) -> Task:
        batch = rng.random(shape, "float32"), rng.integers(2, size=shape[0])
        return build, tf.data.Dataset.from_tensors(batch).repeat(steps)

    return make


def _after_tissue_maps() -> keras.Model:
    return rfnn_3d.fixed_and_trained(rfnn_3d.rfnn_3d(2))[1]


def _million(rng: np.random.Generator) -> Task:
    positions = rng.random((1_000_000, 3))
    labels = (positions[:, 0] > 0.5).astype(int)
    cloud = tf_spline.Graph(knn_edges(positions, 16), positions=positions, node_labels=labels)
    return lambda: splinecnn.segmentation_network(cloud, 2, filters=(32,)), graph_dataset(cloud)


_SPLINE_FORMS = ("aggregate_first", "sparse", "transform_first")
_GAUSSIAN_FORMS = ("banded+xla", "banded", "depthwise")
WORKLOADS = {
    "fit-correspondence": FitWorkload(
        _correspondence, ("aggregate_first+xla", "transform_first+xla", *_SPLINE_FORMS)
    ),
    # XLA would compile anew for each batch.
    "fit-superpixels": FitWorkload(_superpixels, _SPLINE_FORMS, fitting.GRAPH_STEPS_PER_CALL),
    "fit-mnist": FitWorkload(_images(rfnn.rfnn, (25, 28, 28, 1), 50), (*_GAUSSIAN_FORMS, "folded"), 50),
    "fit-mri": FitWorkload(_images(_after_tissue_maps, (8, 42, 52, 40, 5), 8), _GAUSSIAN_FORMS),
}
LARGE = {"fit-million": FitWorkload(_million, ())}
