"""SavedModels that load where tf_spline is not installed."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_spline.ops import guards, mode

# These are stock ops too, but they call back into the Python process that traced them.
_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


def export_portable(
    model: keras.Model, path: str | os.PathLike[str], input_signature: Sequence[Any] | None = None
) -> None:
    """Writes a SavedModel that uses only stock TensorFlow ops, for TensorFlow Serving, LiteRT and the like.

    As after `model.export(path)`, it has the endpoint `serve` and the signature `serving_default`, and keeps
    the model's dynamic sizes. Invalid input raises an error. Where assertions are dropped, as in LiteRT, it
    makes every output NaN, or -1 if the output is an integer.

    Example:

    >>> model = keras.Sequential([keras.Input((None, None, 3)), tf_spline.layers.StructuredConv2D(8, 1.5, 2)])
    >>> tf_spline.export_portable(model, "portable")
    >>> loaded = tf.saved_model.load("portable")
    >>> loaded.serve(tf.ones((1, 20, 30, 3))).shape
    TensorShape([1, 20, 30, 8])

    Args:
        model: A built Keras model.
        path: The folder to write.
        input_signature: A list with the `tf.TensorSpec`s of each argument of the model. By default those of
            its `keras.Input`s, which a subclassed model does not have.

    Raises:
        ValueError: If a layer needs another custom op, Python code (`tf.numpy_function`), or a graph already
            traced with the native ops (a `TFSMLayer`). The message names it, and nothing is written.
    """
    if not isinstance(model, keras.Model):
        raise TypeError(f"`model` must be a keras.Model. Received a {type(model).__name__}.")
    if not model.built:
        raise ValueError(f"{model.name} has no weights yet: build it or call it first.")

    @mode.portable_forms()
    @guards.nan_if_invalid
    def serve(*inputs: Any) -> Any:
        return model(*inputs, training=False)

    archive = keras.export.ExportArchive()
    archive.track(model)
    endpoint = archive.add_endpoint("serve", serve, list(input_signature or [_input_specs(model)]))
    _require_stock_ops(endpoint.get_concrete_function().graph.as_graph_def())
    archive.write_out(os.fspath(path), verbose=False)


def _input_specs(model: keras.Model) -> Any:
    if not getattr(model, "inputs", None):
        raise ValueError(
            f"{model.name} has no keras.Input to take types and shapes from. Pass `input_signature`, or "
            "build it with the Functional API."
        )
    inputs = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    return keras.tree.map_structure(lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype, x.name), inputs)


def _require_stock_ops(graph: tf.compat.v1.GraphDef) -> None:
    functions = {function.signature.name: function.node_def for function in graph.library.function}
    for node in graph.node:
        for op in _ops_within([node], functions):
            if op in _PYTHON_OPS or not hasattr(tf.raw_ops, op):
                layers = node.name.rpartition("/")[0]  # Keras opens a name scope for each layer.
                raise ValueError(
                    f"The layer {layers} has no portable form: it uses the op {op}, which stock TensorFlow "
                    "cannot run from a SavedModel."
                )


def _ops_within(nodes: Iterable[tf.compat.v1.NodeDef], functions: Mapping[str, Any]) -> Iterator[str]:
    """The nodes' op types, and those in the loops, branches and functions that they call."""
    for node in nodes:
        yield node.op
        for attribute in node.attr.values():
            for function in (attribute.func, *attribute.list.func):
                yield from _ops_within(functions.get(function.name, ()), functions)
