"""The options of the commands on brain scans."""

from pathlib import Path
from typing import Any, Literal

from keras_models.recipes import recipe
from keras_models.recipes.settings import Options, TrainingSettings, cache_option, option

_DEFAULT_FOLDS = 5


class _Orientation(Options):
    orientation: str | None = option(
        None, "where the stored axes point, such as LAS, if a file does not tell", "AXES"
    )


class _Method(_Orientation):
    registration: Literal["affine", "rigid"] = option("affine", "rigid keeps each brain's own size and shape")
    voxel_size: float = option(2.0, "of the preprocessed scans", "MM")


class _Table(Options):
    table: Path = option(None, "CSV, TSV or xlsx, with a row per scan", "FILE", required=True)
    scans: Path | None = option(
        None, "where to find each subject's scans, or where relative paths start", "DIR"
    )
    pattern: str | None = option(None, "match only such scans, as in '*mpr-1*'", "GLOB")
    subject: str | None = option(
        None, "the person (default: that of BIDS, ADNI, OASIS, ABIDE or IXI)", "COLUMN"
    )
    path: str | None = option(None, "the scan's file (default: the column that has files)", "COLUMN")
    missing: list[str] | None = option(
        None, "labels that mean missing, such as -1 999; or none, if such numbers are real", "VALUE"
    )
    encoding: str | None = option(
        None, "of the table, such as cp1251 (default: Unicode or Windows-1252)", "NAME"
    )
    cache: Path | None = cache_option("preprocessed scans and their pictures")
    skip_failed: bool = option(False, "leave out scans that cannot be preprocessed, and go on")

    def table_arguments(self) -> dict[str, Any]:
        """For `read_cohort`."""
        missing = self.missing and ([] if self.missing == ["none"] else ",".join(self.missing).split(","))
        names = "scans", "pattern", "subject", "path", "encoding"
        return {name: getattr(self, name) for name in names} | {"missing": missing}


class Settings(_Method, _Table, TrainingSettings):
    label: str = option(None, "the class or number to predict", "COLUMN", required=True)
    classes: str | None = option(None, "use only these; of two, the second is the positive one", "A,B")
    regression: bool = option(False, "predict a number, even if it has few values")
    folds: int | None = option(None, f"of people (default: {_DEFAULT_FOLDS})", "N", bounds=(2, 1000))
    split: str | None = option(None, "a fixed split in place of folds, which says train or test", "COLUMN")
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
        if self.classes is not None and self.regression:
            raise ValueError("--classes is not allowed with --regression")
        if self.folds and self.split:
            raise ValueError("--folds is not allowed with --split")
        if (names := self._class_names) and (len(names) < 2 or not all(names)):
            raise ValueError(f"--classes needs two or more names with commas between, not {self.classes!r}")

    @property
    def fold_count(self) -> int:
        return self.folds or _DEFAULT_FOLDS

    @property
    def _class_names(self) -> list[str] | None:
        return None if self.classes is None else [name.strip() for name in self.classes.split(",")]

    def table_arguments(self) -> dict[str, Any]:
        own = {"split": self.split, "classes": self._class_names, "regression": self.regression}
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
