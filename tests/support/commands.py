"""Runs the `tf-spline` command in this process."""

import contextlib
import csv
import io
import json

from keras_models import cli


def run(*arguments):
    return cli.main([str(argument) for argument in arguments])


def read_run(folder, *pictures):
    expected = ["curves.png", "metrics.json", "model.keras", "saved_model", *pictures]
    assert sorted(path.name for path in folder.iterdir()) == sorted(expected)
    return json.loads((folder / "metrics.json").read_text())


def predict(folder, *files):
    """Returns the printed table, as a list for each column."""
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert run("predict", folder, *files) == 0
    return {name: cells for name, *cells in zip(*csv.reader(io.StringIO(out.getvalue())), strict=True)}


def evaluate(folder, *options):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert run("evaluate", folder, *options) == 0
    return json.loads(out.getvalue())
