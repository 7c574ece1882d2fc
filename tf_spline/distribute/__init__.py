"""Data-parallel training on several devices and machines, with the same result as on one device."""

from tf_spline.distribute.training import evaluate, fit
from tf_spline.distribute.workers import broadcast, same_on_all_workers

__all__ = ["broadcast", "evaluate", "fit", "same_on_all_workers"]
