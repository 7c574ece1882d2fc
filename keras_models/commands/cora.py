"""Classify the papers of the Cora citation graph."""

import argparse

from keras_models.commands.options import add_data_option, add_recipe_option, add_train_options, positive
from keras_models.commands.training import start_training


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_option(parser, "Planetoid or LINQS files")
    add_train_options(parser, default_epochs="200")
    add_recipe_option(parser, "regularises more than the paper, and lets the rate decay")
    parser.add_argument(
        "--splits",
        type=positive,
        default=1,
        metavar="N",
        help="train on N random splits, report the mean, and save the first split's model (default: 1)",
    )


def run(args: argparse.Namespace) -> None:
    with start_training(args, "cora") as training:
        from keras_models.datasets.cora import read_cora
        from keras_models.recipes import cora

        graph, class_names = read_cora(args.data)
        training.warn_of_idle_devices(1, "Cora is a single graph.")
        recipe, trainer = cora.RECIPES[args.recipe], training.trainer(graph.arrays().values())
        model, metrics = cora.train(graph, recipe, args.epochs, args.seed, args.splits, trainer)
        training.save(model, metrics | {"classes": class_names})
