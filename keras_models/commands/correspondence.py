"""Match the vertices of meshes that share one numbering, such as FAUST's."""

import argparse
import dataclasses

from keras_models.commands.options import add_data_option, add_recipe_option, add_train_options, positive
from keras_models.commands.training import start_training


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_option(parser, "PLY, OBJ or OFF files; in name order, the first 80%% train")
    add_train_options(parser, default_epochs="10, or 100 with the paper's recipe")
    add_recipe_option(parser, "adds normalisation and residual connections, since the paper's can diverge")
    parser.add_argument(
        "--batch-size",
        type=positive,
        default=1,
        metavar="N",
        help="meshes per step, for devices to share (default: 1)",
    )


def run(args: argparse.Namespace) -> None:
    with start_training(args, "correspondence") as training:
        from keras_models.datasets.meshes import read_registered_meshes
        from keras_models.recipes import correspondence
        from keras_models.recipes.geodesic_report import GeodesicReport

        meshes = read_registered_meshes(args.data)
        training.warn_of_idle_devices(args.batch_size, "Raise --batch-size to give each a mesh.")
        recipe = dataclasses.replace(correspondence.RECIPES[args.recipe], batch_size=args.batch_size)
        trainer = training.trainer(part for mesh in meshes.values() for part in (mesh.vertices, mesh.faces))
        model, metrics = correspondence.train(meshes, recipe, args.epochs, args.seed, trainer)
        report = GeodesicReport(model, meshes, metrics["test_files"])
        training.save(model, metrics | report.metrics(), report.figures())
