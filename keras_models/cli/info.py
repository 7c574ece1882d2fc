"""`info` and `check`, which describe and test the installation."""

import platform

from etils import epy

from keras_models.recipes.recipe import Command

with epy.lazy_imports():
    import tensorflow as tf

    from keras_models import runs
    from tf_spline.check import report
    from tf_spline.ops import library


def info(_: object = None) -> None:
    """Show versions, devices and the kernels in use."""
    gpus = tf.config.list_physical_devices("GPU")
    names = [tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name) for gpu in gpus]
    rows = runs.versions() | {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "devices": ", ".join(["CPU", *names]),
    }
    rows |= {f"{device} kernels": kernels for device, kernels in library.kernel_info().items()}
    for number, (gpu, name) in enumerate(zip(gpus, names, strict=True)):
        problem = library.gpu_problem(gpu)
        verdict = f"cannot run the CUDA kernels. {problem}" if problem else "can run the CUDA kernels"
        rows[f"GPU:{number}"] = f"{name} {verdict}"
    for name, value in rows.items():
        print(f"{name:<14} {value}")


def check(_: object) -> None:
    """Compare every op and gradient, in every precision and on each device, with the CPU's float64."""
    info()
    print("\nErrors are relative to a result's largest value. Times are for forward and backward in float32.")
    if mismatches := report.check_devices():
        print("", *mismatches, sep="\n")
        raise ValueError(f"{len(mismatches)} results do not match. Please report this with the output above.")
    print("\nAll results match.")


COMMANDS = {"info": Command(None, info), "check": Command(None, check)}
