"""Event graphs and `EventStream` on the CPU, and the cross-validation of `tf-spline train events`."""

import argparse
import dataclasses
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import joblib
import keras
import numpy as np
import tensorflow as tf

import tf_spline
from keras_models import splinecnn
from keras_models.datasets.recordings import read_recording, recording_folder
from keras_models.recipes import events as recipe

_PACKET, _WINDOW, _STREAM, _GRAPH = 1000, 50_000, 400_000, 100_000  # events
_FOLDS = 5

Clock = Callable[[], float]


def long_recording(folder: Path | None) -> np.ndarray:
    """A folder's recordings end to end, or else random events with N-MNIST's size and rate."""
    rng = np.random.default_rng(0)
    if folder is None:
        times = np.sort(rng.integers(70 * _STREAM, size=_STREAM))
        return np.column_stack([rng.integers(9, 25, (_STREAM, 2)), times, rng.integers(2, size=_STREAM)])
    parts, now = [], 0
    for file in rng.permutation(sorted(map(str, filter(tf_spline.io.is_event_file, folder.rglob("*"))))):
        parts.append(events := read_recording(Path(file)))
        events[:, 2] += now - events[0, 2]
        now = events[-1, 2]
        if sum(map(len, parts)) >= _STREAM:
            return np.concatenate(parts)[:_STREAM]
    raise ValueError(f"{folder} must hold at least {_STREAM:,} events.")


def time_graphs(events: np.ndarray, clock: Clock) -> None:
    rng, ids = np.random.default_rng(0), np.arange(_GRAPH)
    workloads = {
        "The recordings": (events[:_GRAPH], 3, 5000),
        "Four times as many events": (events, 3, 5000),
        "One hot pixel": (np.column_stack([0 * ids, 0 * ids, ids]), 3, 5000),
        "Bursts of 10,000 equal times": (np.column_stack([events[:_GRAPH, :2], ids // 10_000]), 3, 5000),
        "Noise on 640 x 480 pixels": (
            np.column_stack([rng.integers((640, 480), size=(_GRAPH, 2)), ids]),
            5,
            50_000,
        ),
    }
    print("| Events | Radius | Mean neighbours | `EventGraph`, µs an event | k-d tree |\n|" + " --- |" * 5)
    for name, (rows, radius, time_scale) in workloads.items():
        edges, ours, tree = _time_graph(rows[:, :3], radius, [1, 1, 1 / time_scale], clock)
        print(f"| {name} | {radius} | {edges:.1f} | {ours:.2f} | {tree:.1f} |", flush=True)


def _time_graph(rows: np.ndarray, radius: float, scale: list[float], clock: Clock) -> np.ndarray:
    layer, inputs = (
        tf_spline.layers.EventGraph(radius, 16, scale),
        [tf.constant(rows), tf.constant([len(rows)])],
    )
    ours = _fastest(lambda: layer(inputs), clock, 5)
    tree = _fastest(lambda: tf_spline.data.radius_edges(rows, radius, 16, scale, time_axis=2), clock, 1)
    return np.array([len(layer(inputs)[0]), 1e6 * ours, 1e6 * tree]) / len(rows)


def time_stream(model: keras.Model, events: np.ndarray, clock: Clock) -> None:
    batch = tf.nest.map_structure(tf.constant, tf_spline.Graph(events=events[:_WINDOW]).inputs())
    forward = tf.function(model, autograph=False).get_concrete_function(batch)
    recompute = _fastest(lambda: forward(batch), clock, 5)
    print(f"\nRecomputing {_WINDOW:,} events takes {1e3 * recompute:.1f} ms.\n")
    print(
        "| Window | Packets of 1,000, µs an event: first quarter | Last quarter | One event, µs | Speed-up |"
    )
    print("|" + " --- |" * 5)
    for name, window in (("None", None), (f"{_WINDOW:,} events", np.ptp(events[:_WINDOW, 2]))):
        stream = tf_spline.EventStream(model, window)
        packets = _push_times(stream, np.split(events[:-_PACKET], _STREAM // _PACKET - 1), clock)
        first, *_, last = (1e6 * np.mean(part) / _PACKET for part in np.array_split(packets[1:], 4))
        single = np.median(_push_times(stream, list(events[-_PACKET:]), clock))
        print(f"| {name} | {first:.1f} | {last:.1f} | {1e6 * single:.0f} | {recompute / single:.0f}x |")


def _push_times(stream: tf_spline.EventStream, packets: list[np.ndarray], clock: Clock) -> np.ndarray:
    times = [clock()]
    for packet in packets:
        stream.push(packet)
        times.append(clock())
    return np.diff(times)


def _fastest(function: Callable[[], object], clock: Clock, repeats: int) -> float:
    return min(timeit.repeat(function, timer=clock, number=1, repeat=repeats))


def cross_validate(folder: Path) -> None:
    """Each fold is every fifth file. The recipe takes its validation set from the other folds."""
    accuracies = []
    with recording_folder(folder) as data:
        for fold in range(_FOLDS):
            sides = ["test" if row % _FOLDS == fold else "train" for row in range(len(data.summaries))]
            divided = dataclasses.replace(data, folders=dataclasses.replace(data.folders, sides=sides))
            accuracies.append(recipe.train(divided, recipe.Settings()).metrics["test_accuracy"])
            print(f"Fold {fold}: {accuracies[-1]:.1%}", flush=True)
    print(f"Mean: {np.mean(accuracies):.1%}, standard deviation: {np.std(accuracies, ddof=1):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of recordings (default: random events)")
    parser.add_argument("--run", type=Path, help="of `train events` (default: an untrained model)")
    parser.add_argument("--cross-validate", action="store_true", help="train on 5 folds of --data instead")
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    if options.cross_validate and not options.data:
        parser.error("--cross-validate needs --data")
    tf.config.set_visible_devices([], "GPU")
    tf.config.threading.set_intra_op_parallelism_threads(options.threads)
    tf.config.threading.set_inter_op_parallelism_threads(options.threads)
    if options.cross_validate:
        return cross_validate(options.data)
    events, clock = long_recording(options.data), time.process_time if options.cpu_time else time.perf_counter
    time_graphs(events, clock)
    if options.run:
        model = keras.saving.load_model(options.run / "model.keras", compile=False)
    else:
        model = splinecnn.event_classifier((events[:, :2].max(axis=0) + 1).tolist(), 10)
    time_stream(model, events, clock)


if __name__ == "__main__":
    main()
