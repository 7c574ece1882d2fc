"""Show versions, devices and the kernels in use."""

import argparse
import platform


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has no options."""


def run(args: argparse.Namespace) -> None:
    import tensorflow as tf

    import tf_spline
    from keras_models.runs import versions

    gpus = [
        tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name)
        for gpu in tf.config.list_physical_devices("GPU")
    ]
    rows = versions() | {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "devices": ", ".join(["CPU", *gpus]),
    }
    rows |= {f"{device} kernels": kernels for device, kernels in tf_spline.ops.kernel_info().items()}
    for name, value in rows.items():
        print(f"{name:<14} {value}")
