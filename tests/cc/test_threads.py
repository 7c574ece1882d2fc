"""Concurrent calls from many threads give bitwise the same results as sequential calls."""

import concurrent.futures
import contextlib
import functools
import threading

import numpy as np
import pytest
import tensorflow as tf

from tests.support.graph_samples import one_batch, pooling_model, random_graph
from tests.support.raw_ops.draws import OPS, Draw
from tf_spline import layers
from tf_spline.ops import mode
from tf_spline.ops.library import native

THREADS = 8


def result_bytes(job):
    try:
        return [np.asarray(tf.convert_to_tensor(each)).tobytes() for each in tf.nest.flatten(job())]
    except tf.errors.InvalidArgumentError as error:
        return error.message


def assert_thread_safe(jobs, fresh_jobs=None):
    """Each thread runs all jobs, from its own start. The threads run first, so they race to fill caches."""
    barrier = threading.Barrier(THREADS)

    def run_all(thread):
        barrier.wait()
        return {i: result_bytes(jobs[i]) for i in np.roll(range(len(jobs)), thread // 2)}

    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(run_all, range(THREADS)))
    expected = dict(enumerate(map(result_bytes, fresh_jobs or jobs)))
    assert all(result == expected for result in results)
    return expected


def test_every_op(rng):
    jobs = []
    for name, (draw, _) in list(OPS.items()) * 4:
        call = draw(Draw(rng))
        call |= {"plan": tf.raw_ops.OptionalNone()} if name.startswith("TfSplineConv") else {}
        if name != "TfSplinePlan":
            jobs.append(functools.partial(getattr(native, name), **call))
    assert not any(isinstance(result, str) for result in assert_thread_safe(jobs).values())


def test_one_plan_under_all_its_uses(rng):
    grid = {"kernel_size": [5, 5], "is_open_spline": [True, False], "degree": 1}
    graph = tf.constant(rng.integers(0, 2000, (20_000, 2))), tf.constant(rng.random((20_000, 2)), tf.float32)
    x, weight = (tf.constant(rng.normal(size=shape), tf.float32) for shape in ((2000, 9), (25, 9, 5)))

    def step(plan, aggregation, targets):
        with tf.GradientTape() as tape:
            tape.watch([x, weight, graph[1]])
            out = native.tf_spline_conv(x, weight, *graph, targets, plan, aggregation=aggregation, **grid).out
        return out, tape.gradient(out, [x, weight, graph[1]], out)

    def jobs(plan):
        uses = [(each, targets) for each in ("sum", "mean", "max") for targets in (2000, 2100, 1000)]
        return [functools.partial(step, plan, *use) for use in uses]

    results = assert_thread_safe(jobs(native.tf_spline_plan(*graph, **grid)), jobs(tf.raw_ops.OptionalNone()))
    assert ["out of range" in result for result in results.values()] == [False, False, True] * 3


def step_of(model):
    def step(inputs):
        with tf.GradientTape() as tape:
            out = model(inputs)
        return out, tape.gradient(out, model.trainable_weights, out)

    return step


@pytest.mark.parametrize("traced", [False, True])
def test_a_graph_model_and_its_gradients(rng, traced):
    graphs = [random_graph(rng, nodes) for nodes in (5, 60, 300)]
    batches, step = [one_batch(graphs[:count]) for count in (2, 3)], step_of(pooling_model(graphs[0]))
    if traced:
        signature = {name: tf.TensorSpec((None, *v.shape[1:]), v.dtype) for name, v in batches[0].items()}
        step = tf.function(step, input_signature=[signature], autograph=False)
        batches, step = [dict(batch) for batch in batches] * 10, step.get_concrete_function()
    assert_thread_safe([functools.partial(step, batch) for batch in batches])


def test_a_structured_layer_while_other_threads_take_its_portable_form(rng):
    layer = layers.StructuredConv2D(4, sigma=[1, 2], order=2, learn_sigma=True)
    x = tf.constant(rng.normal(size=(2, 30, 30, 3)), tf.float32)
    layer.build(x.shape)

    def step(form):
        with form():
            return step_of(layer)(x)

    results = assert_thread_safe(
        [functools.partial(step, f) for f in (contextlib.nullcontext, mode.portable_forms)]
    )
    assert results[0] != results[1]  # They round differently, so a thread in the wrong form would show.
