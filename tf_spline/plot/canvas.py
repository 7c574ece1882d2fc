"""Figures and labels that the plots share."""

from typing import TYPE_CHECKING

from tf_spline.extras import needs_extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width: float, height: float) -> "Figure":
    """An empty figure of this size in inches."""
    with needs_extra("plot"):
        from matplotlib.figure import Figure
    return Figure(figsize=(width, height), layout="constrained")


def term_name(orders: tuple[int, ...]) -> str:
    """A name such as G with the subscript xxy. From the last axis backwards, the letters are x, y and z."""
    letters = "".join(letter * order for letter, order in zip("xyz", reversed(orders), strict=False))
    return f"$G_{{{letters}}}$" if letters else "$G$"


def scale_name(sigma: float) -> str:
    return rf"$\sigma$ = {sigma:.3g}"


def escape_mathtext(text: str) -> str:
    """Matplotlib would read what lies between dollar signs as a formula."""
    return text.replace("$", r"\$")
