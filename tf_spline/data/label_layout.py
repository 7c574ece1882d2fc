"""The tasks of a data set, and each graph's labels in their shared format."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_spline.data.graph import Graph
from tf_spline.data.labels import MaskedLabels
from tf_spline.data.tasks import Task


class Mismatch(ValueError):
    """An item does not fit the layout. The message says how, and the caller adds which item it is."""


class Format(NamedTuple):
    dtype: np.dtype
    row_shape: tuple[int, ...]


class _TaskFormat(NamedTuple):
    values: Format
    per_node: bool
    is_masked: bool


class LabelLayout:
    """The tasks of the graphs that have the same place in their items."""

    def __init__(self, graphs: Sequence[Graph], is_sample: bool) -> None:
        found: dict[str, list[Task]] = {}
        for graph in graphs:
            for name, task in graph.tasks().items():
                found.setdefault(name, []).append(task)
        self.is_named = len(found) > 1 or any(
            isinstance(graph.label, dict) or isinstance(graph.node_labels, dict) for graph in graphs
        )
        self.has_labels = any(_has_labels(task) for tasks in found.values() for task in tasks)
        self.tasks = {
            name: _task_format(tasks, self.is_named and (is_sample or len(tasks) < len(graphs)))
            for name, tasks in sorted(found.items())
        }

    def formats(self) -> Iterator[Format]:
        for task in self.tasks.values():
            yield task.values
            if task.is_masked:
                yield Format(np.dtype(bool), ())

    def arrays(self, graph: Graph) -> Iterator[np.ndarray]:
        tasks = graph.tasks()
        if not self.is_named and tasks.keys() < self.tasks.keys():
            raise Mismatch("All graphs need labels if any has them. Give a missing label as NaN.")
        if unknown := tasks.keys() - self.tasks.keys():
            raise Mismatch(
                f"The first item lacks the tasks {sorted(unknown)}. With `load`, give it every task, with "
                "NaN for a missing label."
            )
        for name, expected in self.tasks.items():
            yield from _task_arrays(name, tasks.get(name), expected, graph.num_nodes)

    def pack(self, fields: Iterator[tf.Tensor]) -> Any:
        """Takes the next fields, in the order of `formats`."""
        labels = {
            name: MaskedLabels(next(fields), next(fields)) if task.is_masked else next(fields)
            for name, task in self.tasks.items()
        }
        return labels if self.is_named else next(iter(labels.values()))


def _has_labels(task: Task) -> bool:
    return task.mask is None or bool(task.mask.any())


def _task_format(tasks: list[Task], may_be_absent: bool) -> _TaskFormat:
    """Integer labels become real if any others are. A NaN that only stands for no label has no effect."""
    present = [task.values for task in tasks if _has_labels(task)] or [task.values for task in tasks]
    dtype = np.float32 if any(values.dtype.kind == "f" for values in present) else np.int64
    is_masked = may_be_absent or any(task.mask is not None for task in tasks)
    return _TaskFormat(Format(np.dtype(dtype), present[0].shape[1:]), tasks[0].per_node, is_masked)


def _task_arrays(name: str, task: Task | None, expected: _TaskFormat, num_nodes: int) -> list[np.ndarray]:
    """Returns a graph's labels in the data set's format, and their mask if that has one."""
    dtype, row_shape = expected.values
    rows = num_nodes if expected.per_node else 1
    if task is not None and task.per_node != expected.per_node:
        raise Mismatch(f"The task {name!r} must be in `label` for all graphs, or in `node_labels` for all.")
    needs_mask = expected.is_masked or task is None or task.mask is not None
    if task and not needs_mask and (task.values.dtype, task.values.shape[1:]) == expected.values:
        return [task.values]
    mask = np.full(rows, task is not None) if task is None or task.mask is None else task.mask
    if not expected.is_masked and not mask.all():
        raise Mismatch(
            "Labels are masked or missing here, but not in the first item. With `load`, give every graph a "
            "`mask`, or name the task, as in `label={'age': np.nan}`."
        )
    if task is not None and task.values.shape[1:] == row_shape:
        values = task.values
    elif mask.any():
        raise Mismatch(f"All graphs need labels of the same shape, which is {row_shape} for {name!r}.")
    else:
        values = np.zeros((rows, *row_shape), dtype)
    if values.dtype.kind == "f" and dtype.kind == "i":
        values = np.where(mask.reshape(-1, *[1] * len(row_shape)), values, 0)
        if (values % 1).any():
            raise Mismatch(
                f"{name!r} has fractions here, but integers in the first item. Give all as floats."
            )
    return [values.astype(dtype, copy=False), *([mask] if expected.is_masked else [])]
