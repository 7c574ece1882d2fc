"""Options that several commands share."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keras_models.datasets.mnist import Digits

MNIST_HELP = "the four idx files, gzipped or not (default: Keras's download)"


def add_train_options(parser: argparse.ArgumentParser, default_epochs: str) -> None:
    """Adds the options of every `train` task. `--epochs` is `None` unless given; the text says what then."""
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="RUN",
        help="a new folder for the results, or an unfinished run to resume",
    )
    parser.add_argument(
        "--epochs", type=positive, metavar="N", help=f"passes over the data (default: {default_epochs})"
    )
    parser.add_argument(
        "--seed",
        type=whole_number(0, 2**31 - 1),
        default=0,
        metavar="N",
        help="fixes all random choices (default: 0)",
    )
    parser.add_argument(
        "--distribute",
        action="store_true",
        help="share each batch among all GPUs, here or on the workers in TF_CONFIG",
    )


def add_data_option(parser: argparse.ArgumentParser, contents: str, required: bool = True) -> None:
    """Adds `--data` for a task that reads a folder or an archive of `contents`."""
    parser.add_argument(
        "--data", type=Path, required=required, metavar="PATH", help=f"a folder or archive of {contents}"
    )


def add_cache_option(parser: argparse.ArgumentParser, contents: str) -> None:
    """Adds `--cache`, a folder for `contents`. It may start with a tilde."""
    parser.add_argument(
        "--cache",
        type=Path,
        default=_default_cache(),
        metavar="DIR",
        help=f"where {contents} are kept for later runs (default: %(default)s)",
    )


def create_cache(folder: Path) -> None:
    """Creates a cache that only its owner can read, and makes an existing default one so.

    Another existing folder keeps its permissions, since its users may share it on purpose.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.resolve() == _default_cache().expanduser().resolve():
        folder.chmod(0o700)


def _default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "tf-spline"


def add_recipe_option(parser: argparse.ArgumentParser, difference: str) -> None:
    """Adds the choice between our settings and the paper's. `difference` says what ours change."""
    parser.add_argument(
        "--recipe", choices=("default", "paper"), default="default", help=f"the default {difference}"
    )


def add_digit_options(parser: argparse.ArgumentParser, default_epochs: str) -> None:
    """Adds the options of a task that trains on MNIST."""
    add_data_option(parser, MNIST_HELP, required=False)
    add_train_options(parser, default_epochs)
    parser.add_argument(
        "--train-size", type=positive, metavar="N", help="train on N images drawn at random (default: all)"
    )


def read_digits(args: argparse.Namespace) -> tuple["Digits", "Digits"]:
    """Returns the training and the test digits that those options ask for."""
    from keras_models.datasets.mnist import read_mnist

    train, test = read_mnist(args.data)
    return train.sample(args.train_size, args.seed) if args.train_size else train, test


def prefer_onednn() -> None:
    """Turns oneDNN on, if TensorFlow has yet to load. It is off on many CPUs, and max pooling then crawls."""
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def whole_number(lowest: int, highest: int) -> Callable[[str], int]:
    """An option's type, for numbers within these bounds."""

    def parse(text: str) -> int:
        if not text.isdecimal() or not lowest <= int(text) <= highest:
            raise argparse.ArgumentTypeError(
                f"expected a whole number from {lowest} to {highest}, not {text!r}"
            )
        return int(text)

    return parse


positive = whole_number(1, 10**6)
