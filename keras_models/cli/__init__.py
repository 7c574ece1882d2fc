"""The `tf-spline` command. Its tasks and their options come from `keras_models.recipes`."""

import argparse
import contextlib
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from etils import epy
from tqdm import tqdm

from keras_models.cli import apply, info, train
from keras_models.cli.options import UsageError, add_options, read_options
from keras_models.recipes import all_recipes
from keras_models.recipes.recipe import Command

with epy.lazy_imports():
    from tf_spline import extras


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command line and returns the exit status."""
    given = vars(_parser().parse_args(argv))
    command, parser, debug = given.pop("_command"), given.pop("_parser"), given.pop("debug")
    os.environ["KERAS_BACKEND"] = "tensorflow"  # The user may prefer another for their own programs.
    # Without a log level, TensorFlow logs a CUDA error on every machine that has no GPU.
    for name, value in {**command.environment, **({} if debug else {"TF_CPP_MIN_LOG_LEVEL": "3"})}.items():
        os.environ.setdefault(name, value)
    try:
        # Bad options are refused before TensorFlow loads, unless they depend on a run's task.
        options = read_options(command.options, given) if command.options else given
        with _logging(stdout_is_data=not command.options), extras.needs_extra("all"):
            command.run(options)
    except UsageError as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        tqdm.write("\ntf-spline: interrupted", sys.stderr)
        return 130
    except (ValueError, OSError, ImportError) as error:
        if debug:
            raise
        tqdm.write(" ".join(["tf-spline: error:", *str(error).split()]), sys.stderr)
        return 1
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tf-spline: error: {message} (see `{self.prog} --help`)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="tf-spline", description="Train and export models with continuous kernels.")
    parser.add_argument("--debug", action="store_true", help="show tracebacks and TensorFlow's log")
    commands, recipes = parser.add_subparsers(metavar="COMMAND", required=True), all_recipes()
    summary = "Train a model, and save it with its scores."
    training = commands.add_parser("train", help=summary, description=summary)
    tasks = training.add_subparsers(metavar="TASK", required=True)
    for recipe in filter(lambda recipe: recipe.settings, recipes.values()):
        _add(tasks, recipe.name, train.command(recipe), recipe.help)
    for name, command in apply.COMMANDS.items():
        apply.add_tasks_options(_add(commands, name, command), name, recipes)
    for others in (*(recipe.commands for recipe in recipes.values()), info.COMMANDS):
        for name, command in others.items():
            _add(commands, name, command)
    return parser


def _add(commands: Any, name: str, command: Command, summary: str | None = None) -> argparse.ArgumentParser:
    summary = summary or str(command.run.__doc__).splitlines()[0]
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(_command=command, _parser=parser)
    if command.options:
        add_options(parser, command.options)
    return parser


@contextlib.contextmanager
def _logging(stdout_is_data: bool) -> Iterator[None]:
    """Prints the package's log above any progress bar: warnings to stderr, and the rest to stdout if free."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            is_warning = record.levelno >= logging.WARNING
            stream = sys.stderr if is_warning or stdout_is_data else sys.stdout
            tqdm.write("Warning: " * is_warning + record.getMessage(), stream)
            stream.flush()

    logger = logging.getLogger("keras_models")
    before = logger.handlers, logger.level, logger.propagate
    logger.handlers, logger.propagate = [Handler()], False
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.handlers, level, logger.propagate = before
        logger.setLevel(level)
