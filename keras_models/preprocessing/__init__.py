"""Brings T1-weighted MRI scans into MNI space, as normalised brains without skull or bias field."""

from keras_models.preprocessing.batch import preprocess_scans
from keras_models.preprocessing.settings import Settings
from keras_models.preprocessing.store import Result

__all__ = ["Result", "Settings", "preprocess_scans"]
