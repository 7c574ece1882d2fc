"""Classify the papers of the Cora citation graph."""

import argparse

from keras_models.commands.options import add_data_option, add_recipe_option, add_train_options, positive
from keras_models.runs import new_run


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
    with new_run(args.out, task="cora", seed=args.seed) as folder:
        from keras_models.datasets.cora import read_cora
        from keras_models.recipes import cora

        graph, class_names = read_cora(args.data)
        model, metrics = cora.train(graph, cora.RECIPES[args.recipe], args.epochs, args.seed, args.splits)
        folder.save(model, metrics | {"classes": class_names})
