"""A cohort of small made-up volumes, and a preprocessing for them that needs no registration."""

import contextlib
import csv

import nibabel
import numpy as np
import pytest
from nibabel.affines import from_matvec

from keras_models import preprocessing, scan_prediction

SETTINGS = preprocessing.Settings("rigid", voxel_size=8)
SHIFT = np.array([16.0, -8.0, 24.0])  # From MNI space to the scanner's.
LESION = (6, 13, 10)


def write_cohort(folder):
    """A quarter of 24 people are ill, with a bright cube. A block brightens with age. Four have two scans."""
    rng, rows = np.random.default_rng(0), [["participant_id", "age", "dx", "set", "path"]]
    for number, person in enumerate([*range(24), 0, 1, 2, 3]):
        volume = np.pad(rng.normal(0.4, 0.03, np.subtract(SETTINGS.shape, 4)), 2)
        age = 20 + 2.5 * (person * 7 % 24)
        volume[11:19, 2:24, 2:18] += age / 200
        if person % 4 == 0:
            volume[tuple(slice(at - 4, at + 5) for at in LESION)] = 1
        affine = from_matvec(np.eye(3), SHIFT) @ SETTINGS.affine
        nibabel.save(nibabel.Nifti1Image(np.float32(volume), affine), folder / f"{number}.nii")
        side = "test" if person >= 16 else "train"
        rows.append([f"={person}", age, "CN" if person % 4 else "AD", side, f"{number}.nii"])
    with (folder / "table.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return folder / "table.csv"


def _shift_only(scans, out, settings):
    out.mkdir(parents=True, exist_ok=True)
    results = []
    for number, scan in enumerate(scans):
        if not scan.stat().st_size:
            results.append(preprocessing.Result(scan, error=f"Cannot read {scan}"))
            continue
        array, files = nibabel.load(scan).get_fdata(), [out / f"{number}{end}.nii" for end in ("", "mask")]
        for file, values in zip(files, (array, np.float32(array > 0)), strict=True):
            nibabel.save(nibabel.Nifti1Image(values, settings.affine), file)
        results.append(preprocessing.Result(scan, *files, scan, transform=from_matvec(np.eye(3), SHIFT)))
    return results


@contextlib.contextmanager
def without_registration():
    """Yields a list, which gets the settings of each preprocessing."""
    asked = []

    def preprocess_scans(scans, out, settings, workers=None):
        asked.append(settings)
        return _shift_only(scans, out, settings)

    with pytest.MonkeyPatch.context() as patch:
        for module in (preprocessing, scan_prediction):
            patch.setattr(module, "preprocess_scans", preprocess_scans)
        yield asked
