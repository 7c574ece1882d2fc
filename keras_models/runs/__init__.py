"""The run folder, checkpoints, the devices of `--distribute`, and CSV output."""

from keras_models.runs.csv_output import escape_formula, write_rows
from keras_models.runs.folder import Diverged, is_complete, load_run, new_run, read_metrics, versions

__all__ = [
    "Diverged",
    "escape_formula",
    "is_complete",
    "load_run",
    "new_run",
    "read_metrics",
    "versions",
    "write_rows",
]
