"""The finished runs beside the published figures, as a table and as a plot."""

import collections
import statistics
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from keras_models.recipes.mnist.plan import MODEL_NAMES, PUBLISHED, PUBLISHED_SD, SIZES, Trial, paper_epochs
from keras_models.runs import read_metrics
from tf_spline.plot.canvas import new_figure

_COLOURS = {"RFNN": "tab:blue", "CNN-B": "tab:orange", "Scattering": "tab:gray"}


class Cell(NamedTuple):
    """The runs of one model on one training size."""

    epochs: int
    accuracies: list[float]  # On the test set, in percent.

    @property
    def mean(self) -> float:
        return statistics.fmean(self.accuracies)


Cells = dict[str, dict[int, Cell]]  # By the model's name in the paper, then by training size.


def read_cells(trials: list[Trial], folder: Path) -> Cells:
    """Gathers the accuracy of every trial from its run in `folder`."""
    cells: Cells = collections.defaultdict(dict)
    for trial in sorted(trials, key=lambda trial: trial.size):
        cell = cells[MODEL_NAMES[trial.model]].setdefault(trial.size, Cell(trial.epochs, []))
        cell.accuracies.append(100 * read_metrics(folder / trial.name)["test_accuracy"])
    return dict(cells)


def markdown(cells: Cells) -> str:
    """A row per model and size, with the mean and standard deviation of test accuracy in percent."""
    header = ["Model", "Images", "Epochs (paper's)", "Published", "Ours", "Difference", "Each run"]
    rows = [_row(model, size, cell) for model, by_size in cells.items() for size, cell in by_size.items()]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def accuracy_figure(cells: Cells) -> Figure:
    """Test accuracy against training size. The bars span our runs."""
    figure = new_figure(7, 4.4)
    axes = figure.subplots()
    for model, colour in _COLOURS.items():
        published = [PUBLISHED[model][size] for size in SIZES]
        axes.plot(SIZES, published, "--", color=colour, linewidth=1, label=f"{model}, published")
        for shortened, face, label in ((False, colour, "ours"), (True, "white", "ours, fewer epochs")):
            chosen = {
                size: cell
                for size, cell in cells.get(model, {}).items()
                if (cell.epochs < paper_epochs(size)) == shortened
            }
            if chosen:
                runs = [cell.accuracies for cell in chosen.values()]
                axes.vlines(list(chosen), list(map(min, runs)), list(map(max, runs)), color=colour)
                means = [cell.mean for cell in chosen.values()]
                axes.plot(list(chosen), means, "o", color=colour, mfc=face, label=f"{model}, {label}")
    axes.set(xscale="log", xlabel="MNIST training images", ylabel="Test accuracy (%)")
    axes.set_xticks(SIZES, [f"{size // 1000}k" if size >= 1000 else str(size) for size in SIZES])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return figure


def _row(model: str, size: int, cell: Cell) -> list[str]:
    published = _with_spread(PUBLISHED[model][size], PUBLISHED_SD.get(model, {}).get(size))
    ours = _with_spread(cell.mean, statistics.stdev(cell.accuracies) if len(cell.accuracies) > 1 else None)
    epochs, difference = f"{cell.epochs:,} ({paper_epochs(size):,})", cell.mean - PUBLISHED[model][size]
    each_run = ", ".join(f"{accuracy:.2f}" for accuracy in cell.accuracies)
    return [model, f"{size:,}", epochs, published, ours, f"{difference:+.2f}", each_run]


def _with_spread(mean: float, spread: float | None) -> str:
    return f"{mean:.2f}" if spread is None else f"{mean:.2f} ± {spread:.2f}"
