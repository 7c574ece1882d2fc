"""Apply a run to new meshes, graphs or images, and print the predictions as CSV."""

import argparse
import csv
import sys
from pathlib import Path

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RUN", help="a folder that `train` or `demo` wrote")
    parser.add_argument(
        "files", type=Path, nargs="+", metavar="FILE", help="meshes, images, or graphs as .npz"
    )


def run(args: argparse.Namespace) -> None:
    for file in args.files:
        if not file.is_file():
            raise FileNotFoundError(f"There is no file at {file}.")
    from keras_models.prediction import Predictor

    predictor = Predictor(args.folder)
    table = csv.writer(sys.stdout)
    table.writerow(["file", *["node"] * predictor.per_node, "prediction", "probability"])
    for file in args.files:
        for node, (label, probability) in enumerate(zip(*predictor(file), strict=True)):
            cells = [str(file), *[node] * predictor.per_node, label]
            table.writerow([*map(_inert, cells), f"{probability:.4f}"])


def _inert(cell: object) -> object:
    """Spreadsheets run text that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
