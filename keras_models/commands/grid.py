"""Classify MNIST's digits with SplineCNN, on the graph of their pixel grid."""

import argparse

from keras_models.commands.options import add_digit_options, add_recipe_option, read_digits
from keras_models.runs import new_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_digit_options(parser, default_epochs="5, or 20 with the paper's recipe")
    add_recipe_option(parser, "is shorter, with ReLU and a higher rate that decays smoothly")


def run(args: argparse.Namespace) -> None:
    with new_run(args.out, task="grid", seed=args.seed) as folder:
        train, test = read_digits(args)

        from keras_models.recipes.image_graphs import GRID_RECIPES, train_grid

        folder.save(*train_grid(train, test, GRID_RECIPES[args.recipe], args.epochs, args.seed))
