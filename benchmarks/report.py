"""The benchmark's results as tables and as a chart."""

import math
import statistics
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tf_spline.plot.canvas import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass
class Result:
    """Milliseconds and megabytes. What was not measured is NaN."""

    name: str
    ours: float
    our_memory: float
    floor: float = math.nan
    stock: float = math.nan
    stock_memory: float = math.nan
    stock_form: str = ""
    peer: float = math.nan
    portable: float = math.nan
    portable_memory: float = math.nan

    @property
    def speed_up(self) -> float:
        return self.stock / self.ours


def _number(value: float, unit: str = "") -> str:
    return "" if math.isnan(value) else f"{value:,.{0 if value >= 100 else 1 if value >= 1 else 2}f}{unit}"


def _mean(ratios: list[float]) -> str:
    measured = [ratio for ratio in ratios if not math.isnan(ratio)]
    return _number(statistics.geometric_mean(measured), "x") if measured else ""


def table(title: str, results: list[Result]) -> str:
    """In Markdown, with the geometric means last, and without the columns that are empty."""
    columns = {
        title: [f"`{r.name}`" for r in results] + ["Mean"],
        "Ours, ms": [_number(r.ours) for r in results] + [""],
        "Floor, ms": [_number(r.floor) for r in results] + [""],
        "Ours / floor": _ratios([r.ours / r.floor for r in results]),
        "Stock, ms": [_number(r.stock) for r in results] + [""],
        "Fastest stock form": [r.stock_form for r in results] + [""],
        "Speed-up": _ratios([r.speed_up for r in results]),
        "Over the peer": _ratios([r.peer / r.ours for r in results]),
        "Portable, ms": [_number(r.portable) for r in results] + [""],
        "Ours, MB": [_number(r.our_memory) for r in results] + [""],
        "Stock, MB": [_number(r.stock_memory) for r in results] + [""],
        "Portable, MB": [_number(r.portable_memory) for r in results] + [""],
    }
    rows = zip(*([name, "---", *cells] for name, cells in columns.items() if any(cells)), strict=True)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows if row[0] != "Mean" or any(row[1:]))


def _ratios(values: list[float]) -> list[str]:
    return [_number(value, "x") for value in values] + [_mean(values)]


def chart(groups: dict[str, list[Result]]) -> "Figure":
    """A bar for each speed-up over stock."""
    figure = new_figure(7, 1.2 + 0.2 * sum(map(len, groups.values())))
    axes = figure.subplots()
    for title, results in groups.items():
        if compared := [result for result in results if not math.isnan(result.stock)]:
            ratios = [result.speed_up for result in compared]
            bars = axes.barh([r.name for r in compared], [ratio - 1 for ratio in ratios], left=1, label=title)
            axes.bar_label(bars, [_number(ratio, "x") for ratio in ratios], padding=2, fontsize=8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("Speed-up over the fastest form in stock TensorFlow")
    axes.margins(x=0.08, y=0.01)
    axes.invert_yaxis()
    axes.tick_params(axis="y", labelsize=8)
    figure.legend(loc="outside upper center", ncols=3, fontsize=8, frameon=False)
    return figure
