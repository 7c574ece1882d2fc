"""Classify MNIST's digits with structured receptive fields, from few or many training images."""

import argparse

from keras_models.commands.options import add_digit_options, prefer_onednn, read_digits
from keras_models.commands.training import start_training
from keras_models.mnist_table.plan import MODEL_NAMES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_digit_options(parser, default_epochs="the paper's, from 1,000 for 300 images to 100 for all")
    parser.add_argument(
        "--model", choices=MODEL_NAMES, default="rfnn", help="cnn is CNN-B, the control with ordinary filters"
    )


def run(args: argparse.Namespace) -> None:
    prefer_onednn()
    with start_training(args, "mnist") as training:
        train, test = read_digits(args)

        from keras_models.recipes import mnist

        training.save(*mnist.train(train, test, args.model, args.epochs, args.seed, training.trainer(train)))
