"""The scores and geodesic errors of a correspondence model, as the SplineCNN paper shows them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tf_spline
from keras_models.datasets.meshes import Mesh
from keras_models.recipes import fitting
from keras_models.recipes.correspondence.wide_softmax import WideSoftmaxModel, best_classes

_RADII = np.arange(21) / 200


class MatchReport:
    """The errors of `model` on the meshes named `test_files`, measured along the first of all `meshes`."""

    def __init__(self, model: WideSoftmaxModel, meshes: dict[str, Mesh], test_files: list[str]) -> None:
        reference_file, reference = next(iter(meshes.items()))
        self.meshes = {name: meshes[name] for name in test_files}
        batches = tf_spline.data.graph_dataset(mesh.graph for mesh in self.meshes.values())
        match = best_classes(model.network)
        matches = [
            match(inputs)[0][mesh.nodes]
            for (inputs, _), mesh in zip(batches, self.meshes.values(), strict=True)
        ]
        nodes = reference.nodes
        self.errors = tf_spline.metrics.geodesic_errors(
            reference.vertices[reference.graph.node_labels], nodes[reference.faces], nodes[matches], nodes
        )
        mean = float(self.errors.mean())  # Infinite if a match lies on a component that no path reaches.
        shares = tf_spline.metrics.geodesic_curve(self.errors, _RADII)
        self.scores: dict[str, Any] = fitting.score(model, batches) | {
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
