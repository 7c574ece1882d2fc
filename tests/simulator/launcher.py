"""The environment in which a process, and all that it starts, runs the ops on the simulator."""

import os

from .build import ROOT


def settings(modules, architecture, reverse=False, sample=False, log=None):
    """The variables that ptx/options.h reads."""
    values = {
        "PTX": ":".join(map(str, modules)),
        "ARCHITECTURE": architecture,
        "REVERSE": reverse,
        "SAMPLE": sample,
        "LOG": log,
    }
    return {f"TF_SPLINE_SIMULATOR_{name}": str(value or "") for name, value in values.items()}


def environment(simulator, architecture=None, **options):
    """By default, the newest architecture's PTX runs."""
    architecture = architecture or max(simulator.modules)
    variables = os.environ | settings(simulator.modules[architecture], architecture, **options)
    # An ID that no GPU has keeps TensorFlow on the CPU, whose ops the simulator takes over.
    variables["CUDA_VISIBLE_DEVICES"] = "simulated"
    variables["TF_SPLINE_SIMULATOR_LIBRARY"] = str(simulator.library)
    variables["LD_AUDIT"] = str(simulator.folder / "redirect.so")
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return variables
