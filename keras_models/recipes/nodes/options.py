"""The options of the commands on one graph's nodes."""

from pathlib import Path
from typing import Any, Literal

from keras_models.recipes.recipe import RunOptions
from keras_models.recipes.settings import TrainingSettings, data_option, option
from keras_models.recipes.table_options import LabelOptions, TableOptions


class _Tables(TableOptions):
    nodes: Path | None = option(None, "CSV, TSV or xlsx, with a row per node", "FILE")
    edges: Path | None = option(None, "CSV, TSV or xlsx, with a row per edge", "FILE")
    id: str | None = option(None, "the nodes' ids (default: id, node_id or the like)", "COLUMN")
    source: str | None = option(None, "where each edge starts (default: source, src or from)", "COLUMN")
    target: str | None = option(None, "where each edge ends (default: target, dst or to)", "COLUMN")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.nodes is None) != (self.edges is None) or bool(self.nodes) == bool(self._other_paths):
            raise ValueError("give the graph once: as both --nodes and --edges, or as a folder or an archive")

    @property
    def sources(self) -> list[Path]:
        """For `read_graph`."""
        return [self.nodes, self.edges] if self.nodes and self.edges else self._other_paths

    @property
    def _other_paths(self) -> list[Path]:
        raise NotImplementedError

    def table_arguments(self) -> dict[str, Any]:
        """For `Schema`."""
        names = "id", "source", "target", "encoding"
        return {name: getattr(self, name) for name in names} | {"missing": self.missing_values}


class _LabelledTables(_Tables):
    data: Path | None = data_option("Planetoid files, or of nodes.csv and edges.csv", required=False)

    @property
    def _other_paths(self) -> list[Path]:
        return [self.data] if self.data else []


class Settings(LabelOptions, _LabelledTables, TrainingSettings):
    label: str | None = option(None, "the class or number to predict (default: label, class or y)", "COLUMN")
    split: str | None = option(
        None,
        "says train, val or test (default: the column that does; without one, a fifth is held out)",
        "COLUMN",
    )
    ignore: list[str] | None = option(None, "columns of either table that are no features", "COLUMN")
    categorical: list[str] | None = option(None, "columns whose numbers stand for categories", "COLUMN")
    directed: bool = option(False, "tell an edge's source from its target")
    regularization: Literal["auto", "light", "strong"] = option(
        "auto", "auto trains with both, and keeps the better on the validation nodes"
    )
    epochs: int = 200
    batch_size: int = option(None, "training nodes in each step's loss (default: all)", "N")
    learning_rate: float = 0.01

    def table_arguments(self) -> dict[str, Any]:
        labels = {"label": self.label, "classes": self.class_names, "regression": self.regression}
        columns = {"split": self.split, "ignore": self.ignore or (), "categorical": self.categorical or ()}
        return super().table_arguments() | labels | columns


class EvaluateOptions(_LabelledTables, RunOptions):
    label: str | None = option(None, "the class or number to score (default: the run's column)", "COLUMN")


class PredictOptions(_Tables, RunOptions):
    paths: list[Path] | None = option(None, "the table of nodes and that of edges, or a folder", "PATH")

    @property
    def _other_paths(self) -> list[Path]:
        return self.paths or []
