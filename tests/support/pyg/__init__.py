"""Stored outputs of PyTorch Geometric and torch-spline-conv, with their inputs. See write_outputs.py."""

from pathlib import Path

import numpy as np

OUTPUTS = Path(__file__).with_name("outputs.npz")
GRID = [4, 5, 6], [True, False, True]  # kernel_size and is_open_spline, of every convolution


def stored(case):
    """The arrays of one case, by name."""
    with np.load(OUTPUTS) as arrays:
        prefix = f"{case}/"
        return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
