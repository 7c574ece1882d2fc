"""Classify MNIST's digits with structured receptive fields, from few or many training images."""

import argparse

from keras_models.commands.options import add_data_option, add_train_options, positive, prefer_onednn
from keras_models.runs import new_run
from keras_models.table.plan import MODEL_NAMES

DATA_HELP = "the four idx files, gzipped or not (default: Keras's download)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_option(parser, DATA_HELP, required=False)
    add_train_options(parser, default_epochs="the paper's, from 1,000 for 300 images to 100 for all")
    parser.add_argument(
        "--train-size", type=positive, metavar="N", help="train on N images drawn at random (default: all)"
    )
    parser.add_argument(
        "--model", choices=MODEL_NAMES, default="rfnn", help="cnn is CNN-B, the control with ordinary filters"
    )


def run(args: argparse.Namespace) -> None:
    prefer_onednn()
    with new_run(args.out, task="mnist", seed=args.seed) as folder:
        from keras_models.datasets.mnist import read_mnist

        train, test = read_mnist(args.data)
        train = train.sample(args.train_size or len(train.labels), args.seed)

        from keras_models.recipes import mnist

        folder.save(*mnist.train(train, test, args.model, args.epochs, args.seed))
