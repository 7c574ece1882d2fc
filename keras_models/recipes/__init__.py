"""The tasks of `tf-spline`. Each is a module or a package that defines a `RECIPE`."""

import importlib

from keras_models.recipes.recipe import Recipe

MODULES = [
    "keras_models.recipes.images",
    "keras_models.recipes.mri",
    "keras_models.recipes.nodes",
    "keras_models.recipes.shapes",
    "keras_models.recipes.segmentation",
    "keras_models.recipes.events",
    "keras_models.recipes.correspondence",
    "keras_models.recipes.cora",
    "keras_models.recipes.superpixels",
    "keras_models.recipes.grid",
    "keras_models.recipes.mnist",
    "keras_models.recipes.demo",
]


def all_recipes() -> dict[str, Recipe]:
    """Returns the recipes by the names of their tasks."""
    recipes = [importlib.import_module(module).RECIPE for module in MODULES]
    return {recipe.name: recipe for recipe in recipes}
