"""Loads the compiled ops. This happens at import, so that SavedModels that use them can be loaded."""

import ctypes
from pathlib import Path
from typing import Any

import tensorflow as tf

_PREFIX = "libtf_spline_ops.tf"
_REBUILD = (
    "To compile the ops again, run `pip install --force-reinstall --no-deps --no-cache-dir SOURCE`, where "
    "SOURCE is tf-spline's Git URL, folder or source package. If you work in a checkout, run `./build.sh`."
)


def find_library(folder: Path, tensorflow_version: str) -> Path:
    """The library in `folder` that was compiled for this TensorFlow's minor version."""
    version = ".".join(tensorflow_version.split(".")[:2])
    built = {path.stem.removeprefix(_PREFIX): path for path in folder.glob(f"{_PREFIX}*.so")}
    if version in built:
        return built[version]
    if built:
        raise ImportError(
            f"tf_spline's ops were built for TensorFlow {' and '.join(sorted(built))}, "
            f"but TensorFlow {tensorflow_version} is installed. "
            f"Install TensorFlow {max(built)}, or build for this one. {_REBUILD}"
        )
    raise ImportError(
        f"tf_spline's compiled ops are missing from {folder}. If that is the source from which pip installed "
        f"tf-spline, it hides the installed copy: start Python in another folder. {_REBUILD}"
    )


def _load(path: Path) -> Any:
    try:
        return tf.load_op_library(str(path))
    except tf.errors.NotFoundError as error:
        raise ImportError(
            f"tf_spline's ops do not load into TensorFlow {tf.__version__} ({error.message}). {_REBUILD}"
        ) from error


_path = find_library(Path(__file__).parent, tf.__version__)
native = _load(_path)


def _query(function: str, *arguments: int) -> str:
    prototype = ctypes.CFUNCTYPE(ctypes.c_char_p, *[ctypes.c_int] * len(arguments))
    return prototype((function, ctypes.CDLL(str(_path))))(*arguments).decode()


def kernel_info() -> dict[str, str]:
    """Returns the CPU kernels' instruction set as `"cpu"`, and the CUDA build's architectures as `"cuda"`."""
    return {"cpu": _query("tf_spline_cpu_kernels"), "cuda": _query("tf_spline_cuda_kernels") or "not built"}


def gpu_problem(gpu: tf.config.PhysicalDevice) -> str | None:
    """Why the CUDA kernels do not run on this GPU, and the remedy. None if they do."""
    major, minor = tf.config.experimental.get_device_details(gpu).get("compute_capability", (0, 0))
    return _query("tf_spline_gpu_problem", 10 * major + minor) or None
