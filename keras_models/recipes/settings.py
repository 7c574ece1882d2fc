"""Frozen dataclasses that describe a command's options: their types, defaults, help and ranges."""

import dataclasses
import os
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, dataclass_transform

_MAX_NUMBER = 10**6


def option(default: Any, help: str, metavar: str | None = None, **details: Any) -> Any:
    """A field that the command line sets. A field without it is a fixed setting.

    Args:
        default: a value, or `by_recipe(...)`.
        help: its text in `--help`, to which the default is added unless it is `None` or the text gives it.
        details: `required=True`, `positional=True`, or a number's `bounds`. Without these, a number
            must be positive.
    """
    return dataclasses.field(default=default, metadata={"help": help, "metavar": metavar, **details})


def data_option(contents: str, required: bool = True) -> Any:
    return option(None, f"a folder or archive of {contents}", "PATH", required=required)


def cache_option(contents: str) -> Any:
    default = "tf-spline in $XDG_CACHE_HOME or ~/.cache"
    return option(None, f"where {contents} are kept for later runs (default: {default})", "DIR")


def cache_folder(chosen: Path | None = None) -> Path:
    return (chosen or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "tf-spline").expanduser()


class ByRecipe:
    """A default that depends on the field `recipe`. Recipes that `others` does not name get `default`."""

    def __init__(self, default: Any, **others: Any) -> None:
        self.default, self.others = default, others

    def __str__(self) -> str:
        others = (f", or {value} with --recipe {name}" for name, value in self.others.items())
        return "".join([str(self.default), *others])


by_recipe: Any = ByRecipe  # So that it can be the default of a field of any type.


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Options:
    """Every subclass is a frozen dataclass. A field that only overrides a default keeps its help."""

    def __init_subclass__(cls) -> None:
        frozen = dataclasses.dataclass(frozen=True, kw_only=True)(typing.cast(Any, cls))
        for field in dataclasses.fields(frozen):
            for base in filter(dataclasses.is_dataclass, cls.__bases__):
                field.metadata = field.metadata or option_fields(base).get(field.name, field).metadata

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, ByRecipe):
                object.__setattr__(self, name, value.others.get(vars(self)["recipe"], value.default))
        kinds = typing.get_type_hints(type(self))
        for name, field in option_fields(type(self)).items():
            if (value := getattr(self, name)) is not None:
                _check(flag(name), value, kinds[name], field.metadata)


class TrainingSettings(Options):
    """What every task has. A recipe's `Settings` give the defaults, and add fields of their own."""

    epochs: int = option(10, "passes over the training data", "N")
    batch_size: int = option(32, "examples per step", "N")
    learning_rate: float = option(0.01, "the highest rate of the schedule", "RATE")
    seed: int = option(0, "fixes all random choices", "N", bounds=(0, 2**31 - 1))

    def record(self) -> dict[str, Any]:
        """The settings that decide a result. Paths do not, since data is identified by its content."""
        kinds = typing.get_type_hints(type(self))
        paths = {name for name, kind in kinds.items() if Path in (kind, *typing.get_args(kind))}
        return {name: value for name, value in vars(self).items() if name not in paths}


def option_fields(options: Any) -> dict[str, dataclasses.Field]:
    """The fields of an `Options` class that the command line sets."""
    return {field.name: field for field in dataclasses.fields(options) if field.metadata}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _check(name: str, value: Any, kind: Any, details: Mapping[str, Any]) -> None:
    if typing.get_origin(kind) is typing.Literal:
        if value not in typing.get_args(kind):
            raise ValueError(f"{name} must be one of {typing.get_args(kind)}, not {value!r}")
    elif bounds := details.get("bounds"):
        if not bounds[0] <= value <= bounds[1]:
            raise ValueError(f"{name} must be from {bounds[0]} to {bounds[1]}, not {value}")
    elif type(value) in (int, float) and not 0 < value <= _MAX_NUMBER:
        raise ValueError(f"{name} must be positive and at most {_MAX_NUMBER:,}, not {value}")
