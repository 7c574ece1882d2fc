"""The options of the commands on brain scans."""

from pathlib import Path
from typing import Any, Literal

from keras_models.recipes import recipe
from keras_models.recipes.settings import Options, TrainingSettings, cache_option, option
from keras_models.recipes.table_options import LabelOptions, TableOptions

_DEFAULT_FOLDS = 5


class _Orientation(Options):
    orientation: str | None = option(
        None, "where the stored axes point, such as LAS, if a file does not tell", "AXES"
    )


class _Method(_Orientation):
    registration: Literal["affine", "rigid"] = option("affine", "rigid keeps each brain's own size and shape")
    voxel_size: float = option(2.0, "of the preprocessed scans", "MM")


class _Table(TableOptions):
    table: Path = option(None, "CSV, TSV or xlsx, with a row per scan", "FILE", required=True)
    scans: Path | None = option(
        None, "where to find each subject's scans, or where relative paths start", "DIR"
    )
    pattern: str | None = option(None, "match only such scans, as in '*mpr-1*'", "GLOB")
    subject: str | None = option(
        None, "the person (default: that of BIDS, ADNI, OASIS, ABIDE or IXI)", "COLUMN"
    )
    path: str | None = option(None, "the scan's file (default: the column that has files)", "COLUMN")
    cache: Path | None = cache_option("preprocessed scans and their pictures")
    skip_failed: bool = option(False, "leave out scans that cannot be preprocessed, and go on")

    def table_arguments(self) -> dict[str, Any]:
        """For `read_cohort`."""
        names = "scans", "pattern", "subject", "path", "encoding"
        return {name: getattr(self, name) for name in names} | {"missing": self.missing_values}


class Settings(_Method, LabelOptions, _Table, TrainingSettings):
    label: str = option(None, "the class or number to predict", "COLUMN", required=True)
    folds: int | None = option(None, f"of people (default: {_DEFAULT_FOLDS})", "N", bounds=(2, 1000))
    split: str | None = option(
        None, "a fixed split in place of folds, which says train, val or test", "COLUMN"
    )
    model: Literal["structured", "cnn"] = option("structured", "cnn is the plain control")
    mirror: bool = option(False, "also learn from mirror images, if the label has no side")
    registration: Literal["affine", "rigid"] = "rigid"
    epochs: int = 30
    batch_size: int = 8
    learning_rate: float = 0.006
    weight_decay: float = 0.01
    label_smoothing: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folds and self.split:
            raise ValueError("--folds is not allowed with --split")

    @property
    def fold_count(self) -> int:
        return self.folds or _DEFAULT_FOLDS

    def table_arguments(self) -> dict[str, Any]:
        own = {"split": self.split, "classes": self.class_names, "regression": self.regression}
        return super().table_arguments() | own


class EvaluateOptions(_Orientation, _Table, recipe.RunOptions):
    label: str | None = option(None, "the class or number to score (default: the run's column)", "COLUMN")


class PredictOptions(_Orientation, recipe.PredictOptions):
    saliency: Path | None = option(None, "write saliency maps there, as NIfTI", "DIR")


class PreprocessOptions(_Method):
    scans: list[Path] = option(
        None, "heads or stripped brains: NIfTI, MGZ or Analyze", "SCAN", positional=True
    )
    out: Path = option(None, "a folder for the results, which are reused", "DIR", required=True)
    workers: int | None = option(None, "scans at once (default: one per core, up to 8)", "N")
