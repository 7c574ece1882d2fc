"""The scores and geodesic errors of a correspondence model, as the SplineCNN paper shows them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tf_spline
from keras_models.datasets.meshes import Mesh
from keras_models.recipes import fitting
from keras_models.recipes.correspondence.wide_softmax import WideSoftmaxModel, best_classes

_RADII = np.arange(21) / 200


class MatchReport:
    """The errors on the meshes named `test_files`, measured along the first of all `meshes`.

    Args:
        match: returns the predicted vertex number of each of a mesh's vertices.
    """

    def __init__(
        self, match: Callable[[Mesh], np.ndarray], meshes: dict[str, Mesh], test_files: list[str]
    ) -> None:
        reference_file, reference = next(iter(meshes.items()))
        self.meshes = {name: meshes[name] for name in test_files}
        matches = list(map(match, self.meshes.values()))
        nodes = reference.nodes
        self.errors = tf_spline.metrics.geodesic_errors(
            reference.vertices[reference.graph.node_labels], nodes[reference.faces], nodes[matches], nodes
        )
        mean = float(self.errors.mean())  # Infinite if a match lies on a component that no path reaches.
        shares = tf_spline.metrics.geodesic_curve(self.errors, _RADII)
        self.scores: dict[str, Any] = {
            "test_accuracy": float(np.mean(self.errors == 0)),
            "reference_file": reference_file,
            "mean_geodesic_error": mean if np.isfinite(mean) else None,
            "geodesic_curve": {"radii": _RADII.tolist(), "shares": shares.tolist()},
        }

    def figures(self) -> Iterator[tuple[str, Any]]:
        yield "geodesic_curve.png", tf_spline.plot.geodesic_curve(self.errors)
        for (name, mesh), errors in zip(self.meshes.items(), self.errors, strict=True):
            yield (
                f"errors/{Path(name).stem}.png",
                tf_spline.plot.mesh_errors(mesh.vertices, mesh.faces, errors),
            )


def exact_report(model: WideSoftmaxModel, meshes: dict[str, Mesh], test_files: list[str]) -> MatchReport:
    """The report of a network with a class for each vertex, which adds its loss."""
    classify = best_classes(model.network)

    def match(mesh: Mesh) -> np.ndarray:
        inputs = tf_spline.data.as_batch(mesh.graph)
        return classify({name: inputs[name] for name in model.network.input})[0][mesh.nodes]

    report = MatchReport(match, meshes, test_files)
    report.scores |= fitting.score(
        model, tf_spline.data.graph_dataset(meshes[name].graph for name in test_files)
    )
    return report
