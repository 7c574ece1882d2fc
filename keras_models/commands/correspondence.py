"""Match the vertices of meshes that share one numbering, such as FAUST's."""

import argparse

from keras_models.commands.options import add_data_option, add_recipe_option, add_train_options
from keras_models.runs import new_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_option(parser, "PLY, OBJ or OFF files; in name order, the first 80%% train")
    add_train_options(parser, default_epochs="10, or 100 with the paper's recipe")
    add_recipe_option(parser, "adds normalisation and residual connections, since the paper's can diverge")


def run(args: argparse.Namespace) -> None:
    with new_run(args.out, task="correspondence", seed=args.seed) as folder:
        from keras_models.datasets.meshes import read_registered_meshes
        from keras_models.recipes import correspondence
        from keras_models.recipes.geodesic_report import GeodesicReport

        meshes = read_registered_meshes(args.data)
        model, metrics = correspondence.train(
            meshes, correspondence.RECIPES[args.recipe], args.epochs, args.seed
        )
        report = GeodesicReport(model, meshes, metrics["test_files"])
        folder.save(model, metrics | report.metrics(), report.figures())
