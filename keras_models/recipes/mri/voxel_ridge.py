"""The linear control: ridge regression on all voxels, through the scans' inner products."""

import numpy as np
from sklearn.linear_model import RidgeCV

from keras_models.cohort.cohort import Cohort
from keras_models.cohort.splits import head_counts, stratified_folds
from keras_models.datasets.splits import Split
from keras_models.datasets.volumes import VolumeStore

_BLOCK_BYTES = 2**26
_PENALTIES = np.logspace(-4, 2, 13)  # In units of the training scans' variance, summed over the voxels.
_INNER_FOLDS = 5


def gram_matrix(store: VolumeStore) -> np.ndarray:
    """The inner product of each pair of volumes. It fits nothing, so all folds can share it."""
    gram = np.zeros((len(store), len(store)))
    width = _BLOCK_BYTES // gram[0].nbytes
    for start in range(0, store.voxels, width):
        block = np.array([store.part(row, start, start + width) for row in range(len(store))], np.float64)
        gram += block @ block.T
    return gram


def ridge_outputs(gram: np.ndarray, cohort: Cohort, split: Split, seed: int) -> np.ndarray:
    """Fits all but the test rows, and returns `[tests, classes]` or `[tests, 1]` outputs for those.

    The penalty is the one with the least squared error over folds of the training people.
    """
    rows = np.union1d(split.train, split.validation)
    train = cohort.take(rows)
    # The weights lie in the span of the training scans, so coordinates in that span stand in for voxels.
    values, vectors = np.linalg.eigh(gram[np.ix_(rows, rows)])
    spanned = values > 1e-12 * values.max()
    features = gram[:, rows] @ (vectors[:, spanned] / np.sqrt(values[spanned]))

    folds = stratified_folds(train, min(_INNER_FOLDS, head_counts(train).min()), seed)
    penalties = _PENALTIES * features[rows].var(axis=0).sum()
    ridge = RidgeCV(
        penalties, cv=[(fold.train, fold.test) for fold in folds], scoring="neg_mean_squared_error"
    )
    targets = np.eye(len(cohort.classes))[train.targets] if cohort.classes else train.targets
    ridge.fit(features[rows], targets, sample_weight=train.balanced_weights)
    return ridge.predict(features[split.test]).reshape(len(split.test), -1)
