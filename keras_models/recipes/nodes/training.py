"""Trains on the labelled nodes of one graph, and scores and lists the predictions."""

import logging
import math
from collections.abc import Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf
from scipy.special import softmax

import tf_spline
from keras_models import scores
from keras_models.datasets import splits
from keras_models.datasets.node_tables import NodeData
from keras_models.recipes import cora, fitting
from keras_models.recipes.nodes import network
from keras_models.recipes.nodes.options import Settings
from keras_models.recipes.recipe import Metrics, Result
from keras_models.tables.sheet import listing

_MIN_LABELLED = 4
_MAX_IMBALANCE = 2  # Rare classes are weighted up until the largest is at most this many times as heavy.

log = logging.getLogger(__name__)


def split_nodes(data: NodeData, seed: int) -> splits.Split:
    """The table's split, or a stratified one. Without validation nodes, some training nodes become those."""
    labelled, label = np.flatnonzero(~np.isnan(data.labels)), data.titles["label"]
    distinct = len(np.unique(data.labels[labelled]))
    if len(labelled) < _MIN_LABELLED or distinct < 2:
        raise ValueError(f"Too little to learn: {label} has {distinct} values, in {len(labelled):,} nodes.")
    if data.classes and 2 * distinct > len(labelled):
        raise ValueError(
            f"{label} has {distinct:,} classes in {len(labelled):,} nodes: {listing(data.classes, 3)}. "
            "Name the column to predict with --label."
        )
    strata = data.labels[labelled].astype(int) if data.classes else None
    if data.sides:
        split = splits.given_split([data.sides[node] for node in labelled])
        if not (len(split.train) and len(split.test)):
            raise ValueError(
                f"The split has no labelled node for {'the test' if len(split.train) else 'training'}."
            )
    else:
        split = splits.random_split(labelled, strata, seed)
    split = splits.Split(*(labelled[rows] for rows in splits.with_validation(split, labelled, strata, seed)))
    trained = set(data.labels[split.train].tolist())
    if absent := [name for number, name in enumerate(data.classes or ()) if number not in trained]:
        raise ValueError(f"No training node is of the class {listing(absent)}. --classes leaves a class out.")
    return split


def train(data: NodeData, settings: Settings, trainer: fitting.Trainer | None = None) -> Result:
    """Trains with each regularisation that the settings allow, and scores the best on the test nodes."""
    if not len(data.edges):
        raise ValueError("The graph has no edges.")
    split = split_nodes(data, settings.seed)
    preparation = network.fit_preparation(data, split.train, settings.directed)
    log.info(_describe(data, split, preparation))
    graph = network.as_graph(data, preparation)

    names = [settings.regularization] if settings.regularization != "auto" else list(network.REGULARIZATIONS)
    candidates = []
    for name in names if len(split.validation) else names[:1]:
        log.info(f"Training with {name} regularisation.")
        result = _fit(data, graph, split, preparation, name, settings, trainer)
        result.metrics["regularization"] = name
        candidates.append(result)
    model, metrics = min(candidates, key=_validation_loss) if len(candidates) > 1 else candidates[0]
    if len(candidates) > 1:
        log.info(f"The {metrics['regularization']} regularisation is better on the validation nodes.")

    outputs = predict(model, graph)
    if len(split.validation):
        metrics = score(data, outputs, split.validation, "validation") | metrics
    metrics = score(data, outputs, split.test) | metrics
    metrics |= {"classes": data.classes, "preparation": preparation}
    files: list = [("predictions.csv", _table(data, split, outputs))]
    if data.classes:
        log.info(scores.report(metrics, data.classes))
        files.append(
            ("confusion.png", tf_spline.plot.confusion_matrix(metrics["confusion_matrix"], data.classes))
        )
    else:
        log.info("Test MAE: {test_mae:.4g} (predicting the median: {median_mae:.4g})".format(**metrics))
    return Result(model, metrics, files)


def predict(model: keras.Model, graph: tf_spline.Graph) -> np.ndarray:
    """Returns `[N, classes]` logits, or `[N, 1]` numbers."""
    outputs = model.predict(graph, verbose=0).astype(np.float64)
    if not np.isfinite(outputs).all():
        raise ValueError("The model's output is not finite.")
    return outputs


def score(data: NodeData, outputs: np.ndarray, nodes: np.ndarray, side: str = "test") -> Metrics:
    if not data.classes:
        return scores.number_scores(data.labels[nodes], outputs[nodes, 0], side)
    metrics = scores.class_scores(data.labels[nodes].astype(int), outputs[nodes], side)
    if side == "test":
        metrics["per_class"] = scores.per_class_scores(metrics["confusion_matrix"], data.classes)
    return metrics


def prediction_cells(outputs: np.ndarray, classes: Sequence[str] | None) -> Iterator[list]:
    """A header, and for each node its class with its probability, or its number."""
    if classes:
        yield ["prediction", "probability"]
        best = zip(
            outputs.argmax(axis=1).tolist(), softmax(outputs, axis=1).max(axis=1).tolist(), strict=True
        )
        yield from ([classes[number], f"{probability:.4f}"] for number, probability in best)
    else:
        yield ["prediction"]
        yield from ([float(f"{number:.7g}")] for number in outputs[:, 0].tolist())


def label_cells(data: NodeData) -> list[object]:
    """Each node's class or number, or an empty string."""
    names = data.classes
    return ["" if math.isnan(each) else names[int(each)] if names else each for each in data.labels.tolist()]


def _fit(
    data: NodeData,
    graph: tf_spline.Graph,
    split: splits.Split,
    preparation: network.Preparation,
    regularization: str,
    settings: Settings,
    trainer: fitting.Trainer | None,
) -> Result:
    """Sample weights make up for imbalanced classes, or else divide a number's loss by its variance."""
    labels, trained = np.nan_to_num(data.labels), data.labels[split.train]
    mean, deviation = float(trained.mean()), float(trained.std()) or 1.0
    if data.classes:
        labels, counts = labels.astype(int), np.bincount(trained.astype(int))
        totals = counts.clip(counts.max() / _MAX_IMBALANCE)
        weights = (totals / counts * counts.sum() / totals.sum())[labels]
    else:
        labels, weights = labels[:, None], np.full(len(labels), deviation**-2)
    graph = graph.replace(node_labels=labels)

    def build() -> keras.Model:
        head = [keras.layers.Dense(len(data.classes) if data.classes else 1)]
        head += [] if data.classes else [keras.layers.Rescaling(deviation, offset=mean)]
        return network.node_network(graph, preparation, network.REGULARIZATIONS[regularization], head)

    def compile_regressor(model: keras.Model, optimizer: keras.Optimizer) -> None:
        model.compile(optimizer, keras.losses.Huber(deviation), metrics=["mae"])

    def batches(nodes: np.ndarray, size: int | None = None) -> tf.data.Dataset:
        endless = cora.node_batches(graph, nodes, size, settings.seed)
        return endless.map(lambda inputs, masked: (inputs, masked, weights.astype(np.float32)))

    keras.utils.set_random_seed(settings.seed)
    return fitting.train(
        build,
        lambda steps: fitting.adam(fitting.cosine(settings.learning_rate, steps)),
        batches(split.train, settings.batch_size),
        settings,
        trainer,
        steps_per_epoch=math.ceil(len(split.train) / (settings.batch_size or len(split.train))),
        compile=fitting.compile_classifier if data.classes else compile_regressor,
        validation_data=batches(split.validation).take(1).cache() if len(split.validation) else None,
    )


def _validation_loss(result: Result) -> float:
    """The last one, without the L2 penalty."""
    return result.metrics["history"]["val_loss"][-1] - float(sum(result.model.losses))


def _table(data: NodeData, split: splits.Split, outputs: np.ndarray) -> Iterator[list[object]]:
    sides = np.full(len(data.ids), "", object)
    for side, nodes in split._asdict().items():
        sides[nodes] = side
    columns = ["node", *data.ids], ["split", *sides], ["label", *label_cells(data)]
    for *cells, predicted in zip(*columns, prediction_cells(outputs, data.classes), strict=True):
        yield [*cells, *predicted]


def _describe(data: NodeData, split: splits.Split, preparation: network.Preparation) -> str:
    """How the tables were understood, for the user to check."""
    kind = f"the classes {listing(data.classes)}" if data.classes else "a number"
    direction = "directed" if preparation["directed"] else "undirected"
    counts = ", ".join(f"{len(nodes):,} {side}" for side, nodes in split._asdict().items() if len(nodes))
    lines = [
        f"{len(data.ids):,} nodes, of which {np.isnan(data.labels).sum():,} are unlabelled.",
        f"{len(data.edges):,} edges, taken as {direction}.",
        "Columns: " + ", ".join(f"{role} {title!r}" for role, title in data.titles.items()) + ".",
        f"Predicting {kind}.",
        f"The split is {'given' if data.sides else 'drawn'}: {counts}.",
    ]
    for noun, encodings in (("Node", preparation["features"]), ("Edge", preparation["edge_features"])):
        titles = (title + " (categories)" * ("categories" in each) for title, each in encodings.items())
        lines.append(f"{noun} features: {listing(titles, 20) or 'none but the degree'}.")
    return "\n".join(lines)
