"""What the tasks on meshes and point clouds share: `shapes`, `segmentation` and the robust correspondence."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from etils import epy

from keras_models.recipes.recipe import Command, PredictOptions
from keras_models.recipes.settings import TrainingSettings, option

with epy.lazy_imports():
    from keras_models.recipes.surfaces import output


class SurfaceSettings(TrainingSettings):
    epochs: int | None = option(  # type: ignore[assignment]
        None, "passes over the training data (default: 5 to 100, fewer for more shapes)", "N"
    )
    learning_rate: float = 0.006
    points: int = option(
        1024, "evenly spread points that the network sees of a shape", "N", bounds=(64, 2**16)
    )
    upright: bool = option(False, "let the model use the files' axes, for shapes that all stand the same way")
    up: Literal["x", "y", "z"] | None = option(
        None, "as --upright, but with this vertical axis alone, so that turning about it changes nothing"
    )

    @property
    def axes(self) -> list[int]:
        """The axes whose direction the model may use."""
        return ["xyz".index(self.up)] if self.up else [0, 1, 2] * self.upright


class SurfacePredictOptions(PredictOptions):
    out: Path | None = option(None, "also write each shape here as a PLY file, coloured by prediction", "DIR")


PREDICT = Command(SurfacePredictOptions, lambda given: output.rows(given.run, given.paths, given.out))
