"""`predict` and `evaluate`, which hand a finished run to the recipe of its task."""

import argparse
import json
import sys
from typing import Any

from etils import epy

from keras_models.cli.options import add_options, read_options
from keras_models.recipes import all_recipes
from keras_models.recipes.recipe import Command, EvaluateOptions, PredictOptions, Recipe
from keras_models.recipes.settings import flag, option_fields

with epy.lazy_imports():
    from keras_models import runs


def predict(given: dict[str, Any]) -> None:
    """Apply a run to new files, and print the predictions as CSV."""
    runs.write_rows(sys.stdout, _apply("predict", given))


def evaluate(given: dict[str, Any]) -> None:
    """Score a run on labelled data, and print the scores as JSON."""
    print(json.dumps(_apply("evaluate", given), indent=2, allow_nan=False))


COMMANDS = {"predict": Command(None, predict), "evaluate": Command(None, evaluate)}


def add_tasks_options(parser: argparse.ArgumentParser, command: str, recipes: dict[str, Recipe]) -> None:
    """Adds the options that any task's form of the command has, since the run's task is not yet known."""
    common = PredictOptions if command == "predict" else EvaluateOptions
    add_options(parser, common, require=False)
    added = set(option_fields(common))
    by_task = {name: getattr(recipe, command).options for name, recipe in recipes.items()}
    for options in by_task.values():
        if own := option_fields(options).keys() - added:
            tasks = ", ".join(name for name, each in by_task.items() if own & option_fields(each).keys())
            add_options(parser.add_argument_group(f"for runs of {tasks}"), options, added, require=False)
            added |= own


def _apply(command: str, given: dict[str, Any]) -> Any:
    task = runs.read_metrics(given["run"], all_recipes())["task"]
    options, function, _ = getattr(all_recipes()[task], command)
    if foreign := sorted(given.keys() - option_fields(options).keys()):
        raise ValueError(f"{flag(foreign[0])} does not apply to {given['run']}, a run of the task {task}.")
    return function(read_options(options, given))
