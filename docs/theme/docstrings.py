"""A Griffe extension for the forms of docstring that we use beyond the Google style."""

import re
from typing import Any

import griffe

_DOCTEST = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)
_GROUPED_ARGUMENTS = re.compile(r"^    \w+(, \**\w+)+:", re.MULTILINE)  # x, y: the coordinates.
_COMMA = ",\N{EN SPACE}"  # Griffe would read whatever follows an ordinary space as the argument's type.


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            text = _DOCTEST.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
            obj.docstring.value = _GROUPED_ARGUMENTS.sub(lambda names: names[0].replace(", ", _COMMA), text)

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        if "__doc__" in cls.members:  # __doc__ = Base.__doc__
            cls.docstring = cls.resolved_bases[0].docstring
