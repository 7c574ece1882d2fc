"""The paper's MNIST schedule and figures, and the runs that repeat them."""

import math
from collections.abc import Collection
from typing import Literal, NamedTuple, get_args

MODEL_NAMES = {"rfnn": "RFNN", "cnn": "CNN-B"}
Size = Literal[300, 1000, 2000, 5000, 10000, 20000, 40000, 60000]
SIZES: tuple[int, ...] = get_args(Size)


def _by_size(*values: float) -> dict[int, float]:
    return dict(zip(SIZES, values, strict=True))


# Test accuracy in percent, from "Structured Receptive Fields in CNNs" (Jacobsen et al., CVPR 2016).
PUBLISHED = {
    "RFNN": _by_size(96.32, 97.69, 98.35, 99.06, 99.22, 99.39, 99.52, 99.55),
    "CNN-B": _by_size(92.32, 96.31, 97.84, 98.73, 99.17, 99.34, 99.50, 99.58),
    "Scattering": _by_size(95.30, 97.70, 98.70, 98.97, 99.12, 99.42, 99.47, 99.57),
}
PUBLISHED_SD = {"RFNN": _by_size(0.43, 0.22, 0.09, 0.03, 0.09, 0.05, 0.04, 0.02)}

_PAPER_EPOCHS = dict(zip(SIZES, (1000, 300, 200, 150, 100, 100, 100, 100), strict=True))
_PAPER_RUNS = 3
# For each of the first sizes, the epochs and runs that fit about an hour of two cores.
# A step of CNN-B costs six of RFNN.
_SHORT = {
    "rfnn": [(1000, 3), (300, 3), (100, 3), (60, 3), (15, 1), (8, 1), (5, 1), (4, 1)],
    "cnn": [(200, 1), (75, 1)],
}


class Trial(NamedTuple):
    """One training of the table."""

    model: str
    size: int
    epochs: int
    seed: int

    @property
    def name(self) -> str:
        """The folder's name. It holds every setting, so that schedules share only identical runs."""
        return f"{self.model}-{self.size}-epochs{self.epochs}-seed{self.seed}"


def paper_epochs(size: int) -> int:
    """The paper's epochs at the nearest of its sizes, by ratio."""
    return _PAPER_EPOCHS[min(SIZES, key=lambda each: abs(math.log(each / size)))]


def trials(
    schedule: str, sizes: Collection[int] = SIZES, runs: int | None = None, epochs: int | None = None
) -> list[Trial]:
    """The trainings of the `"paper"` or the `"short"` schedule. `runs` and `epochs` replace its numbers.

    They go seed by seed, so that each cell has a run before any has two.
    """
    paper = {model: [(paper_epochs(size), _PAPER_RUNS) for size in SIZES] for model in MODEL_NAMES}
    planned = [
        Trial(model, size, epochs or length, seed)
        for model, cells in {"paper": paper, "short": _SHORT}[schedule].items()
        for size, (length, count) in zip(SIZES, cells, strict=False)
        if size in sizes
        for seed in range(runs or count)
    ]
    return sorted(planned, key=lambda trial: trial.seed)
