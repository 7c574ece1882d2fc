"""From graphs to the batches that `fit`, `evaluate` and `predict` take."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_spline.data.checks import MAX_NODES
from tf_spline.data.graph import ID_INPUTS, Graph
from tf_spline.data.input_order import OrderedBatches
from tf_spline.data.items import Loader, as_example
from tf_spline.data.label_layout import Mismatch
from tf_spline.data.layout import DIFFERENT_INPUTS, Example, Layout, row_shapes
from tf_spline.ops.arguments import whole_number

_PREFETCHED_BATCHES = 2


def graph_inputs(graph: Graph, prefix: str = "") -> dict[str, keras.KerasTensor]:
    """Returns the `keras.Input`s of a model for graphs like this one, of any size.

    Example:

    >>> graph = tf_spline.Graph([[0, 1]], x=np.ones((2, 8)))
    >>> {name: tensor.shape for name, tensor in tf_spline.data.graph_inputs(graph).items()}
    {'edges': (None, 2), 'node_counts': (None,), 'x': (None, 8)}
    >>> tf_spline.data.graph_inputs(graph, prefix="left_")["x"].name
    'left_x'

    Args:
        graph: any graph of the data set.
        prefix: starts the inputs' names, which must be unique in a model, but not the dict's keys. A model
            for pairs has a tuple of two such dicts as its inputs.

    Returns:
        `node_counts [G]`, and whichever of these the graph has: `edges [E, 2]` and `faces [F, 3]` as int32;
        `x [N, C]`, `positions [N, P]`, `node_weights [N]`, `pseudo [E, D]`, `edge_features [E, C]` and
        `context [G, C]` as float32; `events [N, 4]` as int64.
    """
    if not isinstance(graph, Graph):
        raise TypeError(f"`graph` must be one tf_spline.Graph. Received a {type(graph).__name__}.")
    return {
        name: keras.Input(array.shape[1:], dtype=array.dtype.name, name=prefix + name)
        for name, array in graph.inputs().items()
    }


def graph_dataset(
    items: Graph | Iterable[Any],
    batch_size: int = 1,
    shuffle: bool = False,
    seed: int | None = None,
    load: Callable[[Any], Any] | None = None,
    workers: int | None = None,
) -> tf.data.Dataset:
    """Returns a data set whose every batch is `batch_size` graphs joined into one disjoint graph.

    Example:

    >>> graphs = [tf_spline.Graph([[0, 1]], x=np.ones((n, 8)), label=n) for n in (2, 3)]
    >>> inputs, labels = next(iter(tf_spline.data.graph_dataset(graphs, batch_size=2)))
    >>> inputs["edges"].numpy().tolist(), inputs["node_counts"].numpy().tolist()
    ([[0, 1], [2, 3]], [2, 3])
    >>> pairs = tf_spline.data.graph_dataset([(0, 1), (1, 1)], batch_size=2, load=graphs.__getitem__)
    >>> (left, right), labels = next(iter(pairs))
    >>> left["node_counts"].numpy().tolist(), right["node_counts"].numpy().tolist()
    ([2, 3], [3, 3])

    Args:
        items: one graph, or graphs that all have the same inputs, of the same widths. An item may also be a
            tuple of graphs, such as a pair, which may end with a label: `(a, b, 1)`. With `load`, anything
            can stand for a graph, such as its path.
        batch_size: items per batch. The last batch may have fewer.
        shuffle: whether to visit the items in a new random order in each epoch.
        seed: makes those orders repeatable, as `keras.utils.set_random_seed` also does.
        load: returns an item's `Graph`. It is called in each epoch, from several threads, a few batches
            ahead, so memory does not grow with the number of items. It gets each member of a plain tuple,
            except a last one that is a number, array or dict while the first is not, which is the label.
            If it fails on the members of the first item, it gets whole tuples, and may return tuples.
            The first item is also loaded at once, to find the fields, as are 15 more if tasks are named.
        workers: the number of threads that call `load`. By default 4 more than there are cores, up to 32.

    Returns:
        A prefetched data set of `inputs`, as `graph_inputs` describes them, or of `(inputs, labels)`.
        Several tasks give a dict of labels, in which a plain `label` or `node_labels` has that name. A task
        that has masks or missing labels gives `MaskedLabels`, as does every named task under `load`. For
        tuples, `inputs` is a tuple, and `labels` are the tuples' own, or else a tuple of the graphs' labels,
        or those of the only graph that has any.

    Raises:
        ValueError: if an item does not fit the first, or cannot be loaded. The message names it. During an
            epoch, TensorFlow raises it as `InvalidArgumentError`.
    """
    if not isinstance(batch_size, int | np.integer) or batch_size < 1:
        raise ValueError(f"`batch_size` must be a positive integer. Received: {batch_size!r}")
    items = _as_list(items)
    batch_size = min(batch_size, len(items))
    options = tf.data.Options()
    options.autotune.enabled = False  # Its thread can delay the end of each epoch by a second.

    with tf.device("CPU"):  # By default, TensorFlow would put the whole data set on the GPU.
        order = tf.data.Dataset.range(len(items))
        if shuffle:
            order = order.shuffle(len(items), seed=seed, reshuffle_each_iteration=True)
        if load is None:
            store = _Store(_examples(items, batch_size))
            layout, batches = store.layout, order.batch(batch_size).map(store.batch)
        else:
            default_workers = min(32, (os.cpu_count() or 1) + 4)  # As in `ThreadPoolExecutor`.
            workers = whole_number("workers", default_workers if workers is None else workers, 1)
            loader = Loader(items, load)
            layout, loaded = loader.layout, order.map(loader.read, workers, deterministic=True)
            batches = loaded.batch(batch_size).map(layout.join)
            # Waiting for files must not block the threads that run the model. The extra one joins batches.
            options.threading.private_threadpool_size = workers + 1
            options.experimental_warm_start = False  # An iterator that is never read loads nothing.
        return OrderedBatches(batches.prefetch(_PREFETCHED_BATCHES).with_options(options), layout.leading)


def as_batch(graphs: Graph | Iterable[Graph | tuple]) -> Any:
    """Returns one graph, or several joined, as the inputs of a model or of its export.

    Example:

    >>> batch = tf_spline.data.as_batch([tf_spline.Graph([[0, 1]]), tf_spline.Graph([[0, 2]])])
    >>> batch["edges"].tolist(), batch["node_counts"].tolist()
    ([[0, 1], [2, 4]], [2, 3])

    Args:
        graphs: one graph, or graphs that all have the same inputs, of the same widths. Labels are left out.

    Returns:
        A dict of NumPy arrays, as `graph_inputs` describes them. A list of pairs gives a pair of dicts.
    """
    items = _as_list(graphs)
    examples = _examples(items, len(items))
    inputs = [[graph.inputs() for graph in example.graphs] for example in examples]
    expected = list(map(row_shapes, inputs[0]))
    for number, each in enumerate(inputs):
        if list(map(row_shapes, each)) != expected:
            raise _mismatch(DIFFERENT_INPUTS, examples, number)
    members = tuple(map(_joined, zip(*inputs, strict=True)))
    return members[0] if len(members) == 1 else members


class _Store:
    """Items in memory, serialised once."""

    def __init__(self, examples: list[Example]) -> None:
        self.layout, encoded = Layout(examples), []
        for number, example in enumerate(examples):
            try:
                encoded.append(self.layout.encode(example))
            except Mismatch as error:
                raise _mismatch(error, examples, number) from None
        labels = [each for each in self.layout.labels if each.tasks]
        if labels and not any(each.has_labels for each in labels):
            raise ValueError(
                "The masks select no node, or all labels are missing. There is nothing to learn or to score."
            )
        pieces, rows = zip(*encoded, strict=True)
        self._pieces = [tf.constant(field) for field in zip(*pieces, strict=True)]
        self._rows = tf.constant(np.array(rows, np.int64))

    @tf.autograph.experimental.do_not_convert
    def batch(self, numbers: tf.Tensor) -> Any:
        pieces = [tf.gather(field, numbers) for field in self._pieces]
        return self.layout.join(pieces, tf.gather(self._rows, numbers))


def _joined(inputs: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    firsts = np.cumsum([0, *(each["node_counts"][0] for each in inputs[:-1])], dtype=np.int32)
    for each, first in zip(inputs, firsts, strict=True):
        each |= {name: each[name] + first for name in ID_INPUTS if name in each}
    return {name: np.concatenate([each[name] for each in inputs]) for name in inputs[0]}


def _as_list(items: Any) -> list:
    if isinstance(items, str | os.PathLike):
        raise TypeError(f"Expected graphs or a list of items, such as files. Received one path: {items}")
    items = [items] if isinstance(items, Graph) else list(items)
    if not items:
        raise ValueError("There must be at least one graph. Received none.")
    return items


def _examples(items: list, batch_size: int) -> list[Example]:
    examples = [as_example(item, f"graphs[{number}]") for number, item in enumerate(items)]
    sizes = sorted(max(graph.num_nodes for graph in each.graphs) for each in examples)
    if sum(sizes[-batch_size:]) > MAX_NODES:
        raise ValueError(f"A batch holds at most {MAX_NODES} nodes. Received batch_size={batch_size}.")
    return examples


def _mismatch(reason: object, examples: list[Example], number: int) -> ValueError:
    return ValueError(f"{reason} Graph 0 is {examples[0]}, but graph {number} is {examples[number]}.")
