"""From `Options` classes to argparse, and back."""

import argparse
import types
import typing
from collections.abc import Container
from typing import Any, TypeVar

from keras_models.recipes.settings import Options, flag, option_fields

AnyOptions = TypeVar("AnyOptions", bound=Options)


class UsageError(ValueError):
    """A bad option, which gives exit status 2."""


def add_options(
    parser: argparse._ActionsContainer,
    options: type[Options],
    skip: Container[str] = (),
    require: bool = True,
) -> None:
    """Options that are not given stay out of the namespace, so that their defaults are the class's."""
    kinds = typing.get_type_hints(options)
    fields = [field for name, field in option_fields(options).items() if name not in skip]
    for field in sorted(fields, key=lambda field: not field.metadata.get("required")):
        details, default = field.metadata, field.default
        has_default = default is not None and default is not False and "(default:" not in details["help"]
        notes = f" (default: {default})" * has_default
        arguments = _parsing(kinds[field.name]) | {"help": (details["help"] + notes).replace("%", "%%")}
        if details["metavar"]:
            arguments["metavar"] = details["metavar"]
        if require and details.get("required"):
            arguments["required"] = True
        name = field.name if details.get("positional") else flag(field.name)
        action = parser.add_argument(name, default=argparse.SUPPRESS, **arguments)
        action.required &= require or action.nargs != "+"  # Some tasks take options in place of the list.


def read_options(options: type[AnyOptions], given: dict[str, Any]) -> AnyOptions:
    """Builds `options` from those of the `given` values that it has fields for.

    argparse cannot require an option that only some runs need, so this does.
    """
    fields = option_fields(options)
    needed = {name: field.metadata for name, field in fields.items() if name not in given}
    missing = [flag(name) for name, details in needed.items() if details.get("required")]
    if missing := missing + [details["metavar"] for details in needed.values() if details.get("positional")]:
        raise UsageError(f"the following arguments are required: {', '.join(missing)}")
    try:
        return options(**{name: given[name] for name in fields if name in given})
    except ValueError as error:
        raise UsageError(str(error)) from None


def _parsing(kind: Any) -> dict[str, Any]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):  # An optional value.
        return _parsing(arguments[0])
    if origin is list:
        return _parsing(arguments[0]) | {"nargs": "+", "action": "extend"}
    if origin is typing.Literal:
        return {"type": type(arguments[0]), "choices": arguments}
    return {"action": "store_true"} if kind is bool else {"type": kind}
