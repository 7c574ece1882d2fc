import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.stats import binned_statistic_dd

import tf_spline
from keras_models import splinecnn
from tests.support.checks import assert_close
from tests.support.event_streams import random_recording
from tf_spline import EventStream, Graph
from tf_spline.layers import EventGraph, GlobalGraphPool, GraphNormalization, GridPool, SplineConv

REDUCTIONS = "max", "mean", "sum"


def start():
    inputs = tf_spline.data.graph_inputs(Graph(events=[]))
    events, counts = inputs["events"], inputs["node_counts"]
    graph = EventGraph(3, 6, [1, 1, 0.01])([events, counts])
    return inputs, keras.ops.cast(events[:, 3:], "float32"), graph, counts


def pools(x, events, counts):
    outputs = {f"global {each}": GlobalGraphPool(each)([x, counts]) for each in REDUCTIONS}
    return outputs | {
        f"grid {each}": GridPool((3, 2), (0, 12), each)([x, events, counts]) for each in REDUCTIONS
    }


@functools.cache
def network():
    """A model with every kind of step. Returns its stream, and a function of a recording to its outputs."""
    inputs, x, graph, counts = start()
    events = inputs["events"]
    x = keras.layers.Concatenate()([x, keras.ops.cast(events[:, :2], "float32") / 12])
    x = SplineConv(4, 3, activation="elu")([x, *graph])
    block = keras.Sequential([keras.layers.BatchNormalization(), keras.layers.Dense(4, "tanh")])
    shared = SplineConv(4, 2, aggregation="max")
    x = block(shared([x, *graph])) + x
    edges, pseudo = EventGraph(2, 3, [1, 1, 0.001])([events[:, :3], counts])
    x = keras.layers.Add()([block(x), shared([keras.layers.Dropout(0.5)(x), edges, 1 - pseudo])])
    outputs = pools(x, events, counts)
    outputs["head"] = keras.layers.Dense(3)(keras.layers.Flatten()(outputs["grid max"]))
    model, rng = tf_spline.GraphModel(inputs, outputs), np.random.default_rng(0)
    for weight in block.non_trainable_weights:
        weight.assign(rng.uniform(0.5, 2, weight.shape))
    with_features = keras.Model(inputs, (outputs, x))
    specs = {name: tf.TensorSpec(tensor.shape, tensor.dtype) for name, tensor in inputs.items()}
    whole = tf.function(with_features.call, input_signature=[specs], autograph=False)
    return model, EventStream(model), lambda events: whole(Graph(events=events).inputs())


def pooled_by_scipy(x, events):
    outputs = {}
    for reduction in REDUCTIONS:
        binned = binned_statistic_dd(events[:, :2], list(x.T), reduction, (3, 2), [(0, 12)] * 2)
        outputs[f"grid {reduction}"] = np.moveaxis(np.nan_to_num(binned.statistic), 0, -1)[None]
        outputs[f"global {reduction}"] = getattr(np, reduction)(x.astype(float), axis=0, keepdims=True)
    return outputs


def packets(rng, count):
    """The ends of packets that are empty, single events, short and long."""
    ends = np.cumsum(rng.choice([0, 1, 2, 40, 700, 3000], 60, p=[0.1, 0.2, 0.1, 0.25, 0.3, 0.05]))
    return [*ends[ends < count], count]


def assert_same(actual, expected):
    for name, value in expected.items():
        assert actual[name].dtype == np.float32
        assert_close(actual[name], value, 2e-5)


@pytest.mark.parametrize("seed", range(6))
def test_any_packets_give_the_batch_output(seed):
    rng, (_, stream, whole) = np.random.default_rng(seed), network()
    events, begin = random_recording(rng, 6000), 0  # More than the ring buffers start with.
    stream.reset()
    for end in packets(rng, len(events)):
        assert_same(stream.push(events[begin:end]), whole(events[:end])[0])
        begin = end


@functools.cache
def windowed(window):
    return EventStream(network()[0], window)


@pytest.mark.parametrize("window", [40, 60_000])
def test_old_events_leave_the_pooling_but_not_the_features(rng, window):
    stream, events, begin = windowed(window), random_recording(rng, 7000), 0
    x = network()[2](events)[1].numpy()
    stream.reset()
    for end in filter(None, packets(rng, len(events))):
        kept = slice(np.searchsorted(events[:, 2], events[end - 1, 2] - window), end)
        assert_same(stream.push(events[begin:end]), pooled_by_scipy(x[kept], events[kept]))
        begin = end


def test_bad_events_leave_the_state_as_it_was(rng):
    (_, stream, whole), events = network(), random_recording(rng, 300)
    stream.reset()
    stream.push(events[:200])
    for bad, message in [
        (events[100], "out of order: event 0"),
        (events[:199:-1], "out of order"),
        (events[200:] + 0.5, "whole numbers"),
        (events[200:, :3], "4 columns"),
        (events[200:] * [2**20, 1, 1, 1], "past the limit"),
    ]:
        with pytest.raises(ValueError, match=message):
            stream.push(bad)
    assert_same(stream.push(events[200:]), whole(events)[0])


def test_events_may_have_named_fields(rng):
    (_, stream, whole), events = network(), random_recording(rng, 50)
    as_tonic = np.rec.fromarrays(events.T[[0, 1, 3, 2]], [("x", "i2"), ("y", "i2"), ("p", "?"), ("t", "i8")])
    stream.reset()
    for packet in (as_tonic[0], [], tuple(events[1]), as_tonic[2:2], as_tonic[2:]):
        outputs = stream.push(packet)
    assert_same(outputs, whole(events)[0])


def test_an_endless_stream_keeps_a_bounded_state(rng):
    stream, packet = windowed(60_000), random_recording(rng, 1000)
    stream.reset()
    for _ in range(40):
        stream.push(packet)
        packet = packet + np.array([0, 0, np.ptp(packet[:, 2]), 0])
    assert max(len(buffer.numpy()) for buffer in stream._body._buffers.values()) < 16_000
    assert all(len(readout._front) + len(readout._back) < 8 for readout in stream._readouts)


class Custom(keras.layers.Dense):
    pass


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("GraphNormalization 'odd'", lambda x, counts: GraphNormalization(name="odd")([x, counts])),
        ("Custom", lambda x, _: Custom(2)(x)),
        ("Lambda", lambda x, _: keras.layers.Lambda(tf.cumsum, output_shape=(1,))(x)),
        ("Softmax", lambda x, _: keras.layers.Softmax(axis=0)(x)),
        ("BatchNormalization", lambda x, _: keras.layers.BatchNormalization()(x, training=True)),
        ("GetItem", lambda x, _: x - x[0]),
        ("Mean", lambda x, _: x - keras.ops.mean(x, axis=0, keepdims=True)),
        ("Subtract", lambda x, counts: x - GlobalGraphPool()([x, counts])),
    ],
)
def test_other_layers_are_refused_by_name(name, step):
    inputs, x, _, counts = start()
    with pytest.raises(ValueError, match=f"cannot run {name}"):
        EventStream(keras.Model(inputs, GlobalGraphPool()([step(x, counts), counts])))


def test_other_models_are_refused():
    inputs, x, graph, _ = start()
    with pytest.raises(ValueError, match=r"SplineConv.*no GridPool"):
        EventStream(keras.Model(inputs, SplineConv(2, 2)([x, *graph])))
    with pytest.raises(ValueError, match="only inputs are `events`"):
        EventStream(splinecnn.node_classifier(Graph([[0, 1]], x=np.ones((2, 1))), 2))
