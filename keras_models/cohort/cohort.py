"""The labelled scans of a study, grouped by person."""

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_models.tables.sheet import listing

_EXAMPLES = 5


class Record(NamedTuple):
    """A scan, and the row of the table that describes it."""

    line: int
    person: str  # Spelled alike in all of a person's records.
    scan: Path
    label: str | float
    side: str | None = None  # "train", "validation" or "test", if the table gives the split.


@dataclasses.dataclass(frozen=True)
class Cohort:
    """Labelled scans, and the table's lines that were left out, by reason. Regression has no `classes`."""

    label: str
    classes: list[str] | None
    records: Sequence[Record]
    left_out: dict[str, list[int]] = dataclasses.field(default_factory=dict)

    @property
    def people(self) -> np.ndarray:
        """For each record the index of its person, in the order of their ids."""
        return np.unique([record.person for record in self.records], return_inverse=True)[1]

    @property
    def targets(self) -> np.ndarray:
        """For each record the index of its class, or its number."""
        labels = [record.label for record in self.records]
        return np.array([self.classes.index(str(label)) for label in labels] if self.classes else labels)

    @property
    def weights(self) -> np.ndarray:
        """Sample weights that sum to 1 over each person's records."""
        people = self.people
        return 1 / np.bincount(people)[people]

    @property
    def balanced_weights(self) -> np.ndarray:
        """Like `weights`, but every class has the same total. Their mean is 1."""
        weights = self.weights
        if self.classes:
            weights /= np.bincount(self.targets, weights)[self.targets]
        return weights / weights.mean()

    @property
    def strata(self) -> np.ndarray:
        """What to stratify each person by: their mean target, or their class (the last, if several)."""
        people, targets = self.people, self.targets
        if not self.classes:
            return np.bincount(people, targets * self.weights)
        strata = np.zeros(people.max() + 1, int)
        np.maximum.at(strata, people, targets)
        return strata

    def take(self, rows: Sequence[int] | np.ndarray) -> "Cohort":
        return dataclasses.replace(self, records=[self.records[row] for row in rows])

    def without(self, reason: str, scans: set[Path]) -> "Cohort":
        kept = [record for record in self.records if record.scan not in scans]
        lines = sorted(record.line for record in self.records if record.scan in scans)
        return dataclasses.replace(self, records=kept, left_out=self.left_out | {reason: lines})

    def summary(self) -> str:
        if self.classes:
            counts = collections.Counter(record.label for record in self.records)
            labels = ", ".join(f"{name} ({counts[name]:,})" for name in self.classes)
        else:
            labels = f"from {self.targets.min():g} to {self.targets.max():g}"
        lines = [f"{len(self.records):,} scans of {len(self.strata):,} people, with {self.label} {labels}."]
        return "\n".join(lines + describe_left_out(self.left_out))

    def examples(self) -> str:
        """A few records from across the cohort, for the user to check that scans and labels match."""
        rows = np.unique(np.linspace(0, len(self.records) - 1, _EXAMPLES).astype(int))
        return "\n".join(
            f"Line {line}: {person}, {self.label} {label}, {scan}"
            for line, person, scan, label, _ in self.take(rows).records
        )


def describe_left_out(left_out: dict[str, list[int]]) -> list[str]:
    return [
        f"Left out {len(lines):,} {'row' if len(lines) == 1 else 'rows'} with {reason}: "
        f"{'line' if len(lines) == 1 else 'lines'} {listing(lines)}."
        for reason, lines in left_out.items()
    ]
