"""The `tf-spline` command. Its tasks and their options come from `keras_models.recipes`."""

import argparse
import contextlib
import functools
import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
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
    prepare, parser, debug = given.pop("_prepare"), given.pop("_parser"), given.pop("debug")
    os.environ["KERAS_BACKEND"] = "tensorflow"  # The user may prefer another for their own programs.
    if not debug:
        # Without this, TensorFlow logs a CUDA error on every machine that has no GPU.
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    for name, value in given.pop("_environment").items():
        os.environ.setdefault(name, value)
    try:
        with _logging(stdout_is_data=given.pop("_prints_data")):
            run = prepare(given)
            with extras.needs_extra("all"):
                run()
    except UsageError as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        print("\ntf-spline: interrupted", file=sys.stderr)
        return 130
    except (ValueError, OSError, ImportError) as error:
        if debug:
            raise
        print("tf-spline: error:", *str(error).split(), file=sys.stderr)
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
    for name, recipe in recipes.items():
        if recipe.settings:
            task = _add(
                tasks, name, recipe.help, functools.partial(train.prepare, recipe), recipe.environment
            )
            add_options(task, recipe.settings)
            add_options(task.add_argument_group("the run"), train.Destination)

    for name, summary in apply.COMMANDS.items():
        command = _add(commands, name, summary, functools.partial(apply.prepare, name), prints_data=True)
        apply.add_tasks_options(command, name, recipes)

    others = {name: command for recipe in recipes.values() for name, command in recipe.commands.items()}
    for name, each in (others | info.COMMANDS).items():
        summary = str(each.run.__doc__).splitlines()[0]
        command = _add(commands, name, summary, functools.partial(_prepare, each), each.environment)
        add_options(command, each.options)
    return parser


def _add(
    commands: argparse._SubParsersAction,
    name: str,
    summary: str,
    prepare: Callable[[dict[str, Any]], Callable[[], None]],
    environment: Mapping[str, str] | None = None,
    prints_data: bool = False,
) -> argparse.ArgumentParser:
    """`prepare` checks the given options, before TensorFlow loads, and returns what runs the command."""
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(
        _prepare=prepare, _parser=parser, _environment=environment or {}, _prints_data=prints_data
    )
    return parser


def _prepare(command: Command, given: dict[str, Any]) -> Callable[[], None]:
    return functools.partial(command.run, read_options(command.options, given))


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
