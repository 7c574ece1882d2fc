"""The `tf-spline` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from keras_models.commands import (
    check,
    cora,
    correspondence,
    demo,
    grid,
    images,
    info,
    mnist,
    mnist_table,
    mri,
    predict,
    preprocess,
    superpixels,
)

# Each module's docstring is its help. It has `add_arguments(parser)` and `run(args)`.
TRAIN_TASKS = {
    "cora": cora,
    "correspondence": correspondence,
    "superpixels": superpixels,
    "grid": grid,
    "images": images,
    "mnist": mnist,
    "mri": mri,
}
COMMANDS = {
    "preprocess": preprocess,
    "predict": predict,
    "demo": demo,
    "info": info,
    "check": check,
    "mnist-table": mnist_table,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command line and returns the exit status."""
    args = _parser().parse_args(argv)
    os.environ["KERAS_BACKEND"] = "tensorflow"  # The user may prefer another for their own programs.
    if not args.debug:
        # Without this, TensorFlow logs a CUDA error on every machine that has no GPU.
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        args.run(args)
    except KeyboardInterrupt:
        print("\ntf-spline: interrupted", file=sys.stderr)
        return 130
    except (ValueError, OSError, ImportError) as error:
        if args.debug:
            raise
        print(f"tf-spline: error: {_one_line(error)}", file=sys.stderr)
        return 1
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tf-spline: error: {message} (see `{self.prog} --help`)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="tf-spline", description="Train and export models with continuous kernels.")
    parser.add_argument("--debug", action="store_true", help="show tracebacks and TensorFlow's log")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    summary = "Train a model, and save it with its scores."
    tasks = commands.add_parser("train", help=summary, description=summary)
    _add_modules(tasks.add_subparsers(metavar="TASK", required=True), TRAIN_TASKS)
    _add_modules(commands, COMMANDS)
    return parser


def _add_modules(subparsers: argparse._SubParsersAction, modules: dict[str, ModuleType]) -> None:
    for name, module in modules.items():
        parser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(parser)
        parser.set_defaults(run=module.run)


def _one_line(error: Exception) -> str:
    message = " ".join(str(error).split())
    if isinstance(error, ModuleNotFoundError):
        message += '. To get every optional library: pip install "tf-spline[all]"'
    return message
