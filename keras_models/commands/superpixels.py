"""Classify MNIST's digits with SplineCNN, on graphs of about 75 superpixels."""

import argparse

from keras_models.commands.options import add_cache_option, add_digit_options, add_recipe_option, read_digits
from keras_models.commands.training import start_training


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_digit_options(parser, default_epochs="30")
    add_recipe_option(parser, "sums messages, and lets the rate decay smoothly")
    add_cache_option(parser, "the graphs")


def run(args: argparse.Namespace) -> None:
    with start_training(args, "superpixels") as training:
        train, test = read_digits(args)

        from keras_models.recipes.image_graphs import SUPERPIXEL_RECIPES, train_superpixels

        recipe, cache = SUPERPIXEL_RECIPES[args.recipe], args.cache.expanduser()
        trainer = training.trainer(train)
        training.save(*train_superpixels(train, test, recipe, args.epochs, args.seed, cache, trainer))
