"""A graph's labels as named tasks, each with a mask of the labels that are present."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tf_spline.data.checks import check_finite, numbers

Labels = ArrayLike | Mapping[str, ArrayLike | None]


class Task(NamedTuple):
    values: np.ndarray  # A row for each node, or one for the graph.
    mask: np.ndarray | None  # The rows that count. None if there is no mask and no missing label.
    per_node: bool


def as_labels(name: str, value: Labels | None) -> Any:
    """Returns an int64 or float32 array, a dict of them, or None."""
    return _map_tasks(_label_array, name, value)


def as_masks(value: Labels | None) -> Any:
    """Returns a boolean vector, a dict of them, or None."""
    return _map_tasks(_mask_array, "mask", value)


def by_task(name: str, labels: Any) -> dict[str, np.ndarray]:
    """Returns labels as a dict, in which a plain array has its argument's name."""
    if labels is None:
        return {}
    return labels if isinstance(labels, dict) else {name: labels}


def find_tasks(label: Any, node_labels: Any, mask: Any) -> dict[str, Task]:
    """Returns the tasks of a graph with these attributes."""
    tasks = {name: _task(values[None], None, False) for name, values in by_task("label", label).items()}
    for name, values in by_task("node_labels", node_labels).items():
        tasks[name] = _task(values, mask.get(name) if isinstance(mask, dict) else mask, True)
    return tasks


def check_tasks(label: Any, node_labels: Any, mask: Any) -> None:
    """Checks the tasks' names and values. Their lengths must be known to agree."""
    graph_tasks, node_tasks = by_task("label", label), by_task("node_labels", node_labels)
    if shared := graph_tasks.keys() & node_tasks.keys():
        raise ValueError(f"`label` and `node_labels` need different task names. Both have {sorted(shared)}.")
    if mask is not None and node_labels is None:
        raise ValueError("`mask` selects among `node_labels`. Received a mask without node_labels.")
    if isinstance(mask, dict) and not mask.keys() <= node_tasks.keys():
        raise ValueError(f"`mask` must name tasks among {list(node_tasks)}. Received: {list(mask)}")

    for name, task in find_tasks(label, node_labels, mask).items():
        # A mask that serves only one task states which labels are present, so it must not select NaN.
        own_mask = by_task("node_labels", mask).get(name)
        if task.values.dtype.kind == "f":
            _check_present(name, task if own_mask is None else task._replace(mask=own_mask))


def _check_present(name: str, task: Task) -> None:
    try:
        if task.per_node:
            check_finite(name, task.values, task.mask)
        elif task.mask is None or task.mask[0]:
            check_finite(name, task.values[0])
    except ValueError as error:
        raise ValueError(
            f"{error} A missing label is NaN in all its values, and outside its task's own mask. Values that "
            "can be missing separately need a task each, as in `label={'a': 1.0, 'b': np.nan}`."
        ) from None


def _task(values: np.ndarray, mask: np.ndarray | None, per_node: bool) -> Task:
    if values.dtype.kind == "f" and (is_nan := np.isnan(values)).any():
        present = ~is_nan.reshape(len(values), -1).all(axis=1)
        mask = present if mask is None else mask & present
    return Task(values, mask, per_node)


def _map_tasks(convert: Callable[[str, np.ndarray], np.ndarray], name: str, value: Labels | None) -> Any:
    if not isinstance(value, Mapping):
        return None if value is None else convert(name, numbers(name, value))
    if not all(isinstance(task, str) for task in value):
        raise ValueError(f"The keys of `{name}` must be task names, as strings. Received: {list(value)}")
    given = ((task, f"{name}[{task!r}]", each) for task, each in value.items() if each is not None)
    return {task: convert(path, numbers(path, each)) for task, path, each in given}


def _label_array(name: str, array: np.ndarray) -> np.ndarray:
    if name.startswith("node_labels") and array.ndim == 0:
        raise ValueError(f"`{name}` needs a row for each node. Received: {array}")
    return array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)


def _mask_array(name: str, array: np.ndarray) -> np.ndarray:
    if array.ndim != 1 or not np.array_equal(array, array.astype(bool)):
        raise ValueError(
            f"`{name}` must hold one boolean per node, not node ids or weights. "
            f"Received: {np.array2string(array, threshold=6)}"
        )
    return array.astype(bool, copy=False)
