"""The geodesic errors of a correspondence model, as the SplineCNN paper and its supplement show them."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

import tf_spline
from keras_models.datasets.meshes import Mesh
from keras_models.recipes.wide_softmax import best_classes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RADII = np.arange(21) / 200


class GeodesicReport:
    """The errors of `model` on the meshes named `test_files`, measured along the first of all `meshes`."""

    def __init__(self, model: keras.Model, meshes: dict[str, Mesh], test_files: list[str]) -> None:
        self.reference_file, reference = next(iter(meshes.items()))
        self.meshes = {name: meshes[name] for name in test_files}
        batches = tf_spline.data.graph_dataset(mesh.graph for mesh in self.meshes.values())
        matches = [best_classes(model, inputs)[0] for inputs, _ in batches]
        self.errors = tf_spline.metrics.geodesic_errors(reference.vertices, reference.faces, matches)

    def metrics(self) -> dict[str, Any]:
        """The mean is `None` if a match lies on a part of the surface that no path reaches."""
        mean = float(self.errors.mean())
        shares = tf_spline.metrics.geodesic_curve(self.errors, _RADII)
        return {
            "reference_file": self.reference_file,
            "mean_geodesic_error": mean if np.isfinite(mean) else None,
            "geodesic_curve": {"radii": _RADII.tolist(), "shares": shares.tolist()},
        }

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        yield "geodesic_curve.png", tf_spline.plot.geodesic_curve(self.errors)
        for (name, mesh), errors in zip(self.meshes.items(), self.errors, strict=True):
            yield (
                f"errors/{Path(name).stem}.png",
                tf_spline.plot.mesh_errors(mesh.vertices, mesh.faces, errors),
            )
