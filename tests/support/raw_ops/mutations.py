"""Mutations of a valid call. Each returns the arguments that it changes. The call may still be valid."""

import contextlib

import numpy as np
import tensorflow as tf

from tf_spline.ops.library import native

_GRID = "kernel_size", "is_open_spline", "degree"
_EXTREME_INTEGERS = (
    -(2**63),
    -(2**31),
    -2,
    -1,
    0,
    1,
    2,
    4,
    7,
    9,
    512,
    513,
    2**24 + 1,
    2**31 - 2,
    2**31 - 1,
    2**31,
)
_EXTREME_INTEGERS += 2**32, 2**32 + 1, 2**63 - 1
_EXTREME_REALS = (
    np.nan,
    np.inf,
    -np.inf,
    -1e30,
    -1,
    -2e-4,
    -5e-5,
    0,
    1e-30,
    0.5,
    1 + 5e-5,
    1 + 2e-4,
    9,
    513,
    1e30,
)
_HUGE = 2**20, 2**24 + 1, 2**31 - 2, 2**31 - 1, 2**31, 2**32 + 1, 2**40, 2**62, 2**63 - 2, 2**63 - 1
_WORDS = "", "MAX", "sum", "mean", "max", "same", "valid", "full", "sampled", "discrete", "graph", "target"


def _arrays(call):
    return {name: value for name, value in call.items() if isinstance(value, np.ndarray)}


def _some_array(draw, call):
    return draw.one_of(*_arrays(call).items())


def unchanged(draw, call):
    return {}


def wrong_rank(draw, call):
    name, array = _some_array(draw, call)
    shapes = (), (array.size,), (1, *array.shape), (*array.shape, 1), array.shape[1:], (1,) * 6
    return {name: np.resize(array, draw.one_of(*shapes))}


def wrong_size(draw, call):
    name, array = _some_array(draw, call)
    shape = list(array.shape or [1])
    axis = draw.rng.integers(len(shape))
    shape[axis] = draw.one_of(0, 1, shape[axis] + 1, abs(shape[axis] - 1), 2 * shape[axis])
    return {name: np.resize(array, draw.one_of(shape, shape, shape, array.shape[::-1]))}


def huge_and_empty(draw, call):
    """Makes one size huge wherever it occurs, and as many others 0 as it takes to hold no values."""
    arrays = _arrays(call)
    chosen = draw.one_of(*[size for array in arrays.values() for size in array.shape])
    sizes, changes = {chosen: draw.one_of(*_HUGE)}, {}
    for array in arrays.values():
        if chosen in array.shape and all(sizes.get(size, size) for size in array.shape):
            sizes[draw.one_of(*[size for size in array.shape if size != chosen] or [chosen])] = 0
    for name, array in arrays.items():
        shape = [sizes.get(size, size) for size in array.shape]
        if name.startswith("num_") and int(array) in sizes:
            changes[name] = np.array(sizes[int(array)])
        elif tuple(shape) != array.shape:
            shape = shape if 0 in shape else [0, *shape[1:]]
            try:
                changes[name] = np.zeros(shape, array.dtype)
            except ValueError:  # NumPy has a limit of its own. TensorFlow's ends at the first 0.
                with contextlib.suppress(tf.errors.InvalidArgumentError):
                    changes[name] = tf.raw_ops.Fill(
                        dims=tf.constant(shape, tf.int64), value=np.zeros((), array.dtype)
                    )
    return changes


def _with_entry(draw, arrays, values_for):
    if not arrays:
        return {}
    name, array = draw.one_of(*arrays.items())
    array = array.copy()
    array.flat[draw.rng.integers(array.size)] = draw.one_of(*values_for(array))
    return {name: array}


def extreme_index(draw, call):
    def values_for(array):
        limits, largest = np.iinfo(array.dtype), int(array.max())
        values = *_EXTREME_INTEGERS, *[largest - 1, largest, largest + 1] * 3
        return [value for value in values if limits.min <= value <= limits.max]

    indices = {name: each for name, each in _arrays(call).items() if each.dtype.kind == "i" and each.size}
    return _with_entry(draw, indices, values_for)


def extreme_coordinate(draw, call):
    coordinates = "pseudo", "positions", "sigma", "queries", "max_squared_distance", "scale"
    names = [name for name in coordinates if name in call and call[name].size]
    return _with_entry(draw, {name: call[name] for name in names}, lambda _: _EXTREME_REALS)


def extreme_attribute(draw, call):
    def extreme(value):
        if isinstance(value, list):
            index = draw.rng.integers(len(value))
            changed = [extreme(each) if i == index else each for i, each in enumerate(value)]
            return draw.one_of(changed, changed, changed, [], value[1:], value + value[:1], value * 3)
        if isinstance(value, bool):
            return not value
        return draw.one_of(*_WORDS if isinstance(value, str) else _EXTREME_INTEGERS)

    names = [name for name, value in call.items() if isinstance(value, list | int | str)]
    return {name: extreme(call[name]) for name in ([draw.one_of(*names)] if names else [])}


MUTATIONS = (
    unchanged,
    unchanged,
    wrong_rank,
    wrong_size,
    huge_and_empty,
    extreme_index,
    extreme_coordinate,
    extreme_attribute,
)


def with_plan(draw, tensors, original):
    """Adds a plan to a convolution's arguments: its own, or anything else of the type `variant`."""

    def plan_of(call):
        grid = {name: call[name] for name in _GRID}
        try:
            return native.tf_spline_plan(call["edges"], call["pseudo"], **grid)
        except tf.errors.InvalidArgumentError:
            return plan_of(original)

    def used_before():
        """It has then cached sorts for another aggregation, or for other numbers of nodes."""
        plan, x = plan_of(tensors), tf.ones((draw.size(300), 1), original["x"].dtype)
        with contextlib.suppress(tf.errors.InvalidArgumentError), tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            weight = np.ones((len(original["weight"]), 1, 1), original["weight"].dtype)
            graph = tensors["edges"], tensors["pseudo"], draw.one_of(draw.size(300), original["num_targets"])
            options = {name: tensors[name] for name in _GRID} | {
                "aggregation": draw.one_of("sum", "mean", "max")
            }
            out = native.tf_spline_conv(x, tf.constant(weight), *graph, plan, **options).out
            with tape.stop_recording():
                tape.gradient(out, x)
        return plan

    makers = [
        *[lambda: plan_of(tensors), used_before] * 5,
        lambda: plan_of(draw.conv()),
        lambda: plan_of(tensors | {"edges": original["edges"][::-1]}),
        lambda: plan_of(
            tensors | {"pseudo": original["pseudo"].astype(draw.one_of(np.float32, np.float64)) / 2}
        ),
        lambda: plan_of(tensors | {"kernel_size": [size + 1 for size in original["kernel_size"]]}),
        lambda: plan_of(tensors | {"is_open_spline": [False] * len(original["kernel_size"]), "degree": 1}),
        lambda: tf.raw_ops.ZerosLike(x=plan_of(tensors)),
        lambda: tf.io.parse_tensor(tf.io.serialize_tensor(plan_of(tensors)), tf.variant),
        lambda: tf.reshape(plan_of(tensors), [1]),
        tf.raw_ops.OptionalNone,
        lambda: tf.raw_ops.TensorListFromTensor(tensor=[1.0], element_shape=-1),
    ]
    return tensors | {"plan": draw.one_of(*makers)()}
