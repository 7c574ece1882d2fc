"""Classify MNIST's digits with structured receptive fields, from few or many training images."""

import argparse

from keras_models.commands.options import add_digit_options, prefer_onednn, read_digits
from keras_models.runs import new_run
from keras_models.table.plan import MODEL_NAMES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_digit_options(parser, default_epochs="the paper's, from 1,000 for 300 images to 100 for all")
    parser.add_argument(
        "--model", choices=MODEL_NAMES, default="rfnn", help="cnn is CNN-B, the control with ordinary filters"
    )


def run(args: argparse.Namespace) -> None:
    prefer_onednn()
    with new_run(args.out, task="mnist", seed=args.seed) as folder:
        train, test = read_digits(args)

        from keras_models.recipes import mnist

        folder.save(*mnist.train(train, test, args.model, args.epochs, args.seed))
