"""Brings T1-weighted MRI scans into MNI space, as normalised brains without skull or bias field."""

from keras_models.preprocessing.batch import preprocess_scans
from keras_models.preprocessing.settings import Settings
from keras_models.preprocessing.steps import METHOD_VERSION
from keras_models.preprocessing.store import Result, scan_name

__all__ = ["METHOD_VERSION", "Result", "Settings", "preprocess_scans", "scan_name"]
