"""Splits a Functional model into the steps before its read-outs, the read-outs, and the head after them."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras

from tf_spline import keras_internals
from tf_spline.layers import EventGraph, GlobalGraphPool, GridPool, SplineConv
from tf_spline.stream.row_wise import is_row_wise


class Kind(enum.Enum):
    """What a tensor holds."""

    PER_EVENT = enum.auto()
    PER_EDGE = enum.auto()
    EDGES = enum.auto()
    COUNTS = enum.auto()
    POOLED = enum.auto()


_CONVOLVED = [Kind.PER_EVENT, Kind.EDGES, Kind.PER_EDGE]


class Value:
    """A tensor of the model. That of a nested model has one `Value` for each call.

    Attributes:
        graph: for edges and their features, the call of `EventGraph` that they come from.
    """

    def __init__(self, kind: Kind, graph: object = None) -> None:
        self.kind, self.graph = kind, graph


class Step(NamedTuple):
    """A call of a layer or an operation, with a `Value` in place of each tensor."""

    operation: keras.Operation
    args: tuple
    kwargs: dict[str, Any]
    outputs: list[Value]

    @property
    def inputs(self) -> list[Value]:
        return [each for each in keras.tree.flatten((self.args, self.kwargs)) if isinstance(each, Value)]

    def run(self, tensors: Mapping[Value, Any]) -> Any:
        args, kwargs = substitute((self.args, self.kwargs), tensors)
        return self.operation(*args, **kwargs)


def substitute(structure: Any, tensors: Mapping[Value, Any]) -> Any:
    return keras.tree.map_structure(
        lambda each: tensors[each] if isinstance(each, Value) else each, structure
    )


class Program:
    """A model's steps in the order in which they run, with nested models inlined.

    Attributes:
        events: the model's input of events, whose symbolic tensor is `events_spec`.
        body: the steps that give a row for each event or edge.
        readouts: the steps that pool over the events, each with its symbolic output.
        head: the steps after them.
        outputs: the model's, in its own structure.

    Raises:
        ValueError: if the model cannot be updated incrementally. The message names the layer.
    """

    def __init__(self, model: keras.Model) -> None:
        if not isinstance(model, keras.Function):
            raise ValueError(
                "EventStream needs a Functional model, such as a GraphModel, whose layers it can follow. "
                f"Received a {type(model).__name__}."
            )
        inputs = sorted(model.inputs, key=lambda tensor: len(tensor.shape))
        if [len(tensor.shape) for tensor in inputs] != [1, 2] or (inputs[1].shape[1] or 0) < 3:
            raise ValueError(
                "EventStream needs a model whose only inputs are `events`, with rows (x, y, t, p), and "
                "`node_counts`, and which builds its edges with EventGraph. "
                f"Received the inputs { ({tensor.name: tensor.shape for tensor in model.inputs}) }."
            )
        self.events, self.events_spec = Value(Kind.PER_EVENT), inputs[1]
        self.body: list[Step] = []
        self.readouts: list[tuple[Step, keras.KerasTensor]] = []
        self.head: list[Step] = []
        given = [self.events if each is self.events_spec else Value(Kind.COUNTS) for each in model.inputs]
        outputs = self._add_model(model, given)
        for value, tensor in zip(outputs, model.outputs, strict=True):
            if value.kind is not Kind.POOLED:
                reason = "it is an output of the model, but no GridPool or GlobalGraphPool comes before it"
                raise _refusal(keras_internals.producer(tensor), reason)
        self.outputs = keras.tree.pack_sequence_as(model.output, outputs)

    def _add_model(self, model: keras.Function, inputs: Sequence[Value]) -> list[Value]:
        values = dict(zip(map(id, model.inputs), inputs, strict=True))
        for node in keras_internals.calls(model):
            args, kwargs = node.arguments.fill_in(values)
            outputs = self._add(Step(node.operation, args, kwargs, []), node)
            values.update(zip(map(id, node.outputs), outputs, strict=True))
        return [values[id(tensor)] for tensor in model.outputs]

    def _add(self, step: Step, node: Any) -> list[Value]:
        """Files a step under `body`, `readouts` or `head`, and returns its outputs."""
        operation, inputs = step.operation, step.inputs
        if all(value.kind is Kind.POOLED for value in inputs):
            step.outputs.extend(Value(Kind.POOLED) for _ in node.outputs)
            self.head.append(step)
            return step.outputs
        if step.kwargs.get("training") or step.kwargs.get("node_weights") is not None:
            raise _refusal(operation, "it is called with `training=True` or with `node_weights`")
        nested = (
            keras_internals.as_functional(operation) if type(operation) is keras.Sequential else operation
        )
        if isinstance(nested, keras.Function) and len(nested.inputs) == len(inputs):
            return self._add_model(nested, inputs)

        step.outputs.extend(_outputs(step, node))
        if step.outputs[0].kind is Kind.POOLED:
            self.readouts.append((step, node.outputs[0]))
        else:
            self.body.append(step)
        return step.outputs


def _outputs(step: Step, node: Any) -> list[Value]:
    """The outputs of a step that does not belong to the head."""
    layer, inputs = type(step.operation), step.inputs
    kinds, graphs = [value.kind for value in inputs], {value.graph for value in inputs} - {None}
    if layer is EventGraph and kinds == [Kind.PER_EVENT, Kind.COUNTS]:
        return [Value(Kind.EDGES, node), Value(Kind.PER_EDGE, node)]
    takes_graph = kinds in (_CONVOLVED, [*_CONVOLVED, Kind.PER_EVENT]) and len(graphs) == 1
    if layer is SplineConv and takes_graph and len(node.outputs[0].shape) == 2:
        return [Value(Kind.PER_EVENT)]
    if layer is GlobalGraphPool and kinds == [Kind.PER_EVENT, Kind.COUNTS]:
        return [Value(Kind.POOLED)]
    if layer is GridPool and kinds == [Kind.PER_EVENT, Kind.PER_EVENT, Kind.COUNTS]:
        return [Value(Kind.POOLED)]

    key = step.args[1] if step.args[1:] else step.kwargs.get("key")
    have_same_rows = set(kinds) in ({Kind.PER_EVENT}, {Kind.PER_EDGE}) and len(graphs) <= 1
    if have_same_rows and is_row_wise(step.operation, node.input_tensors, node.outputs, key):
        return [Value(kinds[0], inputs[0].graph) for _ in node.outputs]
    raise _refusal(
        step.operation,
        "a new event might change its result for earlier ones. Before GridPool or GlobalGraphPool, a model "
        "may have EventGraph, SplineConv on its edges, and Keras's layers that treat each event alone",
    )


def _refusal(operation: keras.Operation, reason: str) -> ValueError:
    return ValueError(f"EventStream cannot run {type(operation).__name__} {operation.name!r}: {reason}.")
