"""The CPU time that distribution adds to a step of `fit`, on logical devices and on local workers."""

import argparse
import json
import os
import socket
import subprocess
import sys
import time

_MODELS = ("fit-superpixels", "fit-mnist")
_SETUPS = {"keras": "`model.fit`", "one": "Ours, one device", "two": "Two logical devices"}
_SETUPS["workers"] = "Two local workers"
_EPOCHS = 3


def measure(setup: str) -> list[float]:
    """This process's milliseconds of CPU time for a step of each model, in the fastest epoch."""
    import keras
    import numpy as np
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = {
        "two": lambda: tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]),
        "workers": tf.distribute.MultiWorkerMirroredStrategy,
    }.get(setup, tf.distribute.get_strategy)()

    from benchmarks.models import WORKLOADS
    from keras_models.recipes import fitting
    from tf_spline import distribute

    def step_time(name: str) -> float:
        keras.utils.set_random_seed(0)
        workload, ends = WORKLOADS[name], []
        workload.prepare(np.random.default_rng(0))
        with strategy.scope():
            model = workload.build()
            fitting.compile_classifier(model, fitting.adam(1e-3), steps_per_execution=workload.steps_per_call)
        clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.process_time()))
        fit = keras.Model.fit if setup == "keras" else distribute.fit
        fit(model, workload.data, epochs=_EPOCHS, verbose=0, callbacks=[clock])
        return 1000 * np.diff(ends).min() / workload.steps

    return list(map(step_time, _MODELS))


def _in_new_processes(setup: str) -> list[float]:
    """Sums `measure` over the setup's processes. TensorFlow allows one strategy in each."""
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second)]}
    tasks = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in range(2)]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "benchmarks.distributed", "--setup", setup],
            env=os.environ | {"TF_CONFIG": json.dumps(config), "CUDA_VISIBLE_DEVICES": ""},
            stdout=subprocess.PIPE,
        )
        for config in (tasks if setup == "workers" else [{}])
    ]
    return list(map(sum, zip(*(json.loads(each.communicate()[0]) for each in processes), strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--setup", choices=_SETUPS, help="measure only this, in this process")
    if setup := parser.parse_args().setup:
        print(json.dumps(measure(setup)))
        return
    columns = list(map(_in_new_processes, _SETUPS))
    print("| Model |", " | ".join(_SETUPS.values()), "|\n|" + " --- |" * (len(_SETUPS) + 1))
    for name, *times in zip(_MODELS, *columns, strict=True):
        print(f"| `{name}` |", " | ".join(f"{each:.1f}" for each in times), "|")


if __name__ == "__main__":
    main()
