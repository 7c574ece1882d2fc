"""Classify MNIST's digits with SplineCNN, on the graph of their pixel grid."""

import argparse

from keras_models.commands.options import add_digit_options, add_recipe_option, read_digits
from keras_models.commands.training import start_training


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_digit_options(parser, default_epochs="5, or 20 with the paper's recipe")
    add_recipe_option(parser, "is shorter, with ReLU and a higher rate that decays smoothly")


def run(args: argparse.Namespace) -> None:
    with start_training(args, "grid") as training:
        train, test = read_digits(args)

        from keras_models.recipes.image_graphs import GRID_RECIPES, train_grid

        recipe, trainer = GRID_RECIPES[args.recipe], training.trainer(train)
        training.save(*train_grid(train, test, recipe, args.epochs, args.seed, trainer))
