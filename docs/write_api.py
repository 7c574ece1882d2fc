"""Writes api.md from the public names' signatures and docstrings. A test fails if it is out of date."""

import importlib
import inspect
from pathlib import Path
from types import ModuleType
from typing import Any

PAGE = Path(__file__).with_name("api.md")

_HEAD = """# API

Each name links to its source, whose docstring has the shapes, the meaning of each argument and often
an example. `help(name)` shows the same. Layers also take Keras's `name`, `dtype` and `trainable`.
"""
# Each module, and the pages that explain it.
_MODULES = {
    "tf_spline": "[Graphs](graphs.md), [deployment](deployment.md)",
    "tf_spline.layers": "[Splines](spline-convolution.md), [Gaussians](structured-convolution.md), "
    "[geometry](geometry.md)",
    "tf_spline.ops": "[Splines](spline-convolution.md#the-ops), "
    "[Gaussians](structured-convolution.md#the-ops)",
    "tf_spline.data": "[Batches](graphs.md#batches), [building graphs](geometry.md#building-graphs)",
    "tf_spline.distribute": "[Several devices and machines](distributed.md)",
    "tf_spline.io": "[Meshes](mesh-files.md), [scans](mri-preprocessing.md#reading-scans)",
    "tf_spline.metrics": "[Geodesic errors](geometry.md#geodesic-errors)",
    "tf_spline.plot": "[Graphs](geometry.md#plots), [filters](training.md#plots)",
    "keras_models.splinecnn": "[Your own data](own-data.md)",
    "keras_models.rfnn": "[MNIST](training.md#mnist), [images](training.md#your-own-images)",
    "keras_models.rfnn_3d": "[Brain scans](mri.md#the-network)",
    "keras_models.preprocessing": "[MRI preprocessing](mri-preprocessing.md#from-python)",
}


def text() -> str:
    lines, seen = [_HEAD], set()
    for name, pages in _MODULES.items():
        lines += [f"## `{name}`\n\n{pages}.\n", "| Name | Arguments | Purpose |", "| --- | --- | --- |"]
        # The 1-D, 2-D and 3-D layers share their docstring, and so a row.
        rows: dict[str, list[Any]] = {}
        for each in _public(importlib.import_module(name)):
            if each not in seen:
                rows.setdefault(each.__doc__, []).append(each)
                seen.add(each)
        for doc, alike in rows.items():
            summary = doc.splitlines()[0].replace("|", r"\|")
            lines.append(f"| {', '.join(map(_link, alike))} | {_arguments(alike[0])} | {summary} |")
        lines.append("")
    return "\n".join(lines)


def _public(module: ModuleType) -> list[Any]:
    own = [name for name, each in vars(module).items() if getattr(each, "__module__", "") == module.__name__]
    members = [getattr(module, name) for name in getattr(module, "__all__", own) if not name.startswith("_")]
    return [each for each in members if inspect.isfunction(each) or inspect.isclass(each)]


def _link(member: Any) -> str:
    return f"[`{member.__name__}`](../{member.__module__.replace('.', '/')}.py)"


def _arguments(member: Any) -> str:
    parameters = inspect.signature(member.__init__ if inspect.isclass(member) else member).parameters.values()
    shown = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "kwargs")]
    return f"`{', '.join(map(str, shown))}`" if shown else ""


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
