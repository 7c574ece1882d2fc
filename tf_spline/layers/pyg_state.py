"""The weights of PyTorch Geometric's `SplineConv`, whose kernel has the same layout as ours."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from tf_spline.ops.spline_grid import Grid


def load_pyg_state(
    state: Mapping[str, Any],
    prefix: str,
    grid: Grid,
    kernel: keras.Variable,
    root_kernel: keras.Variable | None,
    bias: keras.Variable | None,
) -> None:
    """Assigns the entries of `state` that start with `prefix`, after validating all of them."""
    arrays = {name.removeprefix(prefix): _array(state[name]) for name in state if name.startswith(prefix)}
    for name in ("kernel_size", "is_open_spline"):
        ours = list(getattr(grid, name))
        theirs = np.asarray(arrays.pop(name, ours)).astype(int).tolist()
        if theirs != ours:
            raise ValueError(f"The state has {name} {theirs}, but the layer has {ours}.")

    root_name = "root" if "root" in arrays else "lin.weight"
    variables = {"weight": kernel, root_name: root_kernel, "bias": bias}
    wanted = {name: variable for name, variable in variables.items() if variable is not None}
    if arrays.keys() != wanted.keys():
        raise ValueError(
            f"The layer needs exactly {[prefix + name for name in wanted]}. Received: {list(state)}. "
            "Check `prefix`, `root_weight` and `use_bias`."
        )
    order = {name: -1 if name == "lin.weight" else 1 for name in wanted}  # PyTorch's Linear is [Cout, Cin].
    for name, variable in wanted.items():
        shape = tuple(variable.shape)[:: order[name]]
        if arrays[name].shape != shape:
            raise ValueError(
                f"`{prefix}{name}` must have shape {shape}. Received shape {arrays[name].shape}."
            )
    for name, variable in wanted.items():
        variable.assign(arrays[name].T if order[name] < 0 else arrays[name])


def _array(value: Any) -> np.ndarray:
    # NumPy cannot read a PyTorch tensor that is on a GPU, needs gradients or holds bfloat16.
    return np.asarray(value.detach().cpu().double() if hasattr(value, "detach") else value, np.float64)
