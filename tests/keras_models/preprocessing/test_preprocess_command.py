"""Many scans at once: the cache, bad scans and the command."""

import shutil
import struct
from pathlib import Path

import nibabel
import numpy as np
import pytest

from keras_models.preprocessing import Settings, batch, preprocess_scans
from keras_models.preprocessing.store import CacheEntry
from keras_models.preprocessing.volumes import Volume
from tests.support.commands import run
from tests.support.scan_samples import AFFINE, pose, save, scan

COARSE = Settings(voxel_size=4)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Two different scans of one name, preprocessed in parallel."""
    folder = tmp_path_factory.mktemp("cohort")
    scans = [save(scan(pose((n, 0, 0)), stripped=True), folder / str(n) / "T1.nii") for n in (0, 10)]
    return preprocess_scans(scans, folder / "out", COARSE, workers=2)


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished[0].volume.parent, tmp_path / "out")


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr(batch, "preprocess", lambda *_: pytest.fail("a cached scan was preprocessed again"))


def test_results_are_in_order_and_apart(finished):
    assert [result.scan.parent.name for result in finished] == ["0", "10"]
    assert [round(np.degrees(result.transform[2, 1])) for result in finished] == [0, 10]
    assert len(contents(finished[0].volume.parent)) == 2 * 5
    assert finished[0].volume.parent.stat().st_mode & 0o077 == 0


def test_an_interrupted_job_resumes_to_the_same_bytes(finished, out, monkeypatch, caplog):
    expected, scans = contents(out), [result.scan for result in finished]
    (out / finished[1].mask.name).unlink()
    damaged = contents(out)

    def interrupt(self, path, space):
        path.write_text("half")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Volume, "save", interrupt)
        assert run("preprocess", *scans, "--out", out, "--voxel-size", 4) == 130
    assert contents(out) == damaged
    caplog.clear()
    caplog.set_level("INFO", "keras_models")
    preprocess_scans(scans, out, COARSE, workers=1)
    assert contents(out) == expected
    assert caplog.messages == [
        f"{scans[0]} -> {out / finished[0].volume.name} (cached)",
        f"{scans[1]} -> {out / finished[1].volume.name}",
    ]


def test_a_renamed_and_compressed_scan_is_cached(finished, out, tmp_path, no_work):
    renamed = save(nibabel.load(finished[0].scan), tmp_path / "new [1].nii.gz")
    (result,) = preprocess_scans([renamed], out, COARSE)
    assert result.volume.name.startswith("new [1]_")
    assert result.volume.read_bytes() == finished[0].volume.read_bytes()
    np.testing.assert_array_equal(result.transform, finished[0].transform)


def test_other_contents_or_settings_are_not_cached(finished, out):
    def is_cached(array, affine, settings):
        return CacheEntry(out, Path("T1.nii"), Volume(array, affine), settings).load() is not None

    array = scan(stripped=True).get_fdata(dtype=np.float32)
    edited = array.copy()
    edited[30, 40, 50] += 1
    assert is_cached(array, AFFINE, COARSE)
    assert not is_cached(edited, AFFINE, COARSE)
    assert not is_cached(array, np.diag([-1, 1, 1, 1]) @ AFFINE, COARSE)
    assert not is_cached(array, AFFINE, Settings(voxel_size=3))
    assert not is_cached(array, AFFINE, Settings("rigid", voxel_size=4))


def test_the_result_of_a_misread_header_is_not_reused(finished, out, tmp_path, no_work):
    """nibabel alone reads this file as the cached scan."""
    content = bytearray(finished[0].scan.read_bytes())
    struct.pack_into("<f", content, 80, 9)  # pixdim[1]
    (tmp_path / "T1.nii").write_bytes(content)
    (result,) = preprocess_scans([tmp_path / "T1.nii"], out, COARSE)
    assert "pixdim" in result.error and result.volume is None


def test_bad_scans_are_named_and_do_not_stop_the_others(finished, out, tmp_path, capsys, caplog):
    brain = scan(stripped=True).get_fdata()
    speck = np.zeros_like(brain)
    speck[30:35, 30:35, 30:35] = 1
    images = {
        "blank": nibabel.Nifti1Image(brain * np.nan, AFFINE),
        "too little": nibabel.Nifti1Image(speck, AFFINE),
        "standardis": nibabel.Nifti1Image((brain - brain[brain > 0].mean()) * (brain > 0), AFFINE),
        "voxel size": scan(pose(scale=1000)),
        "4-D": nibabel.Nifti1Image(np.ones((4, 4, 4, 2)), AFFINE),
    }
    bad = {cause: save(image, tmp_path / f"{n}.nii") for n, (cause, image) in enumerate(images.items())}
    bad["no file"] = tmp_path / "missing.nii"
    before = contents(out)
    assert run("preprocess", *bad.values(), finished[0].scan, "--out", out, "--voxel-size", 4) == 1
    printed = capsys.readouterr()
    summary = printed.err.splitlines()[-1]
    preprocess_scans(list(bad.values()), out, COARSE)
    for cause, path in bad.items():
        assert any(cause in line and str(path) in line for line in caplog.messages)
        assert str(path) in summary
    assert "1 of 7 scans are ready" in printed.out
    assert contents(out) == before
