"""Show versions, devices and the kernels in use."""

import argparse
import platform


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has no options."""


def run(args: argparse.Namespace) -> None:
    import tensorflow as tf

    import tf_spline
    from keras_models.runs import versions
    from tf_spline.ops.library import gpu_problem

    gpus = tf.config.list_physical_devices("GPU")
    names = [tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name) for gpu in gpus]
    rows = versions() | {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "devices": ", ".join(["CPU", *names]),
    }
    rows |= {f"{device} kernels": kernels for device, kernels in tf_spline.ops.kernel_info().items()}
    for number, (gpu, name) in enumerate(zip(gpus, names, strict=True)):
        problem = gpu_problem(gpu)
        verdict = f"cannot run the CUDA kernels. {problem}" if problem else "can run the CUDA kernels"
        rows[f"GPU:{number}"] = f"{name} {verdict}"
    for name, value in rows.items():
        print(f"{name:<14} {value}")
