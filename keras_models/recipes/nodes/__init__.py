"""Classification or regression on the nodes of one graph, given as two tables or as a Planetoid set."""

from __future__ import annotations

import csv
from pathlib import Path

from etils import epy

from keras_models.recipes.nodes.options import EvaluateOptions, PredictOptions, Settings
from keras_models.recipes.recipe import Command, Metrics, Recipe, Result, Rows

with epy.lazy_imports():
    import numpy as np

    from keras_models import prediction, runs
    from keras_models.datasets import node_tables
    from keras_models.recipes import fitting
    from keras_models.recipes.nodes import network, training

_MIN_AGREEMENT = 0.99  # Another graph may reuse the ids, but hardly with the same labels.


def load(settings: Settings) -> node_tables.NodeData:
    return node_tables.read_graph(settings.sources, node_tables.Schema(**settings.table_arguments()))


def train(data: node_tables.NodeData, settings: Settings, trainer: fitting.Trainer | None = None) -> Result:
    """Unlabelled nodes pass messages too, and get predictions in the result's predictions.csv."""
    result = training.train(data, settings, trainer)
    result.metrics["preparation"] |= {"missing": settings.missing_values, "all_classes": not settings.classes}
    return result


def predict(options: PredictOptions) -> Rows:
    """A row for each node, in the order of its table."""
    data, outputs = _apply(options)
    header, *cells = training.prediction_cells(outputs, data.classes)
    yield ["file", "node", *header]
    yield from ([str(options.sources[0]), node, *each] for node, each in zip(data.ids, cells, strict=True))


def evaluate(options: EvaluateOptions) -> Metrics:
    """Scores every labelled node. If the run learned from some, `held_out` has the scores of the others."""
    data, outputs = _apply(options)
    if not len(labelled := np.flatnonzero(~np.isnan(data.labels))):
        raise ValueError(f"{options.sources[0]} has no labelled node.")
    metrics = training.score(data, outputs, labelled) | {"classes": data.classes}
    seen = _seen_nodes(data, options.run)
    if seen and len(held_out := np.setdiff1d(labelled, seen)):
        metrics["held_out"] = training.score(data, outputs, held_out)
    return metrics | prediction.overlap(len(seen), len(labelled))


def _apply(options: PredictOptions | EvaluateOptions) -> tuple[node_tables.NodeData, np.ndarray]:
    """Reads new tables as the run's were read. Returns them, and the model's outputs."""
    model, metrics = runs.load_run(options.run, ["nodes"])
    recorded, arguments = metrics["preparation"], options.table_arguments()
    if isinstance(options, EvaluateOptions):
        arguments["label"] = options.label or recorded["titles"]["label"]
    if arguments["missing"] is None:
        arguments["missing"] = recorded["missing"]
    layout = node_tables.Layout(*(recorded[field] for field in node_tables.Layout._fields))
    classes = metrics["classes"]
    schema = node_tables.Schema(**arguments, classes=classes, regression=not classes, layout=layout)
    data = node_tables.read_graph(options.sources, schema)
    return data, training.predict(model, network.as_graph(data, recorded))


def _seen_nodes(data: node_tables.NodeData, run: Path) -> list[int]:
    """The labelled nodes that the run trained or validated on, by its predictions.csv."""
    if not (file := run / "predictions.csv").is_file():
        return []
    with file.open(newline="", encoding="utf-8") as stream:
        earlier = {row[0]: row[2] for row in csv.reader(stream) if row[1] in ("train", "validation")}
    rows = (
        map(str, map(runs.escape_formula, row))
        for row in zip(data.ids, training.label_cells(data), strict=True)
    )
    common = {n: earlier[node] == label for n, (node, label) in enumerate(rows) if label and node in earlier}
    return list(common) if sum(common.values()) >= _MIN_AGREEMENT * len(common) else []


RECIPE = Recipe(
    name="nodes",
    help="Classify the nodes of your own graph, or predict a number for each, given two tables.",
    settings=Settings,
    load=load,
    train=train,
    predict=Command(PredictOptions, predict),
    evaluate=Command(EvaluateOptions, evaluate),
)
