"""An MkDocs hook that appends every task's module to the reference page of the recipes."""

import ast
from pathlib import Path
from typing import Any

import griffe

_ROOT = Path(__file__).parents[2]
_ENTRY = """
::: {}
    options:
      show_root_heading: true
      members: [load, train]
"""


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri != "reference/recipes.md":
        return markdown
    modules = griffe.load("keras_models", search_paths=[_ROOT])["recipes.MODULES"].value
    return markdown + "".join(map(_ENTRY.format, ast.literal_eval(str(modules))))
