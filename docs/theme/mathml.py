"""An MkDocs hook that converts equations to MathML, which browsers render without scripts or web fonts."""

import html
import re
from typing import Any

from latex2mathml.converter import convert

# What pymdownx.arithmatex makes of $inline$ and $$display$$ equations.
_EQUATION = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(content: str, **_: Any) -> str:
    return _EQUATION.sub(_mathml, content)


def _mathml(equation: re.Match[str]) -> str:
    tag, latex = equation.groups()
    return convert(html.unescape(latex), display="block" if tag == "div" else "inline")
