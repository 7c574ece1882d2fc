"""What preprocessing makes of a scan."""

import dataclasses
import json

import nibabel
import numpy as np
import pytest
from nibabel.affines import apply_affine
from nibabel.processing import resample_to_output

from keras_models.preprocessing import Settings, preprocess_scans, quality
from keras_models.preprocessing.volumes import Volume
from tests.support.scan_samples import MARK, dice, pose, save, scan, true_mask, voxels

COARSE = Settings(voxel_size=4)
POSE = pose((15, -8, 10), scale=(0.95, 0.9, 0.85), shift=(40, 300, -20))
LANDMARKS = np.array([[60, -20, 0], [-60, -20, 0], [0, 60, 10], [0, -95, 0], [0, -20, 70]])


def preprocess(image, folder, settings=COARSE):
    (result,) = preprocess_scans([save(image, folder / "scan.nii")], folder, settings)
    return result


def value_at(path, point):
    image = nibabel.load(path)
    return image.get_fdata()[tuple(apply_affine(np.linalg.inv(image.affine), point).round().astype(int))]


def inner_correlation(a, b):
    a, b = voxels(a.volume), voxels(b.volume)
    return np.corrcoef(a[a * b > 0], b[a * b > 0])[0, 1]


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    """A small, tilted head under a bias field, stored from right to left."""
    image = scan(POSE, bias=0.25).as_reoriented([[0, -1], [1, 1], [2, 1]])
    return preprocess(image, tmp_path_factory.mktemp("head"))


def test_the_transform_is_recovered(head):
    assert head.error is None
    errors = apply_affine(head.transform, LANDMARKS) - apply_affine(POSE, LANDMARKS)
    assert np.linalg.norm(errors, axis=1).max() < 1.5


def test_the_brain_is_extracted_on_both_grids(head):
    assert dice(voxels(head.scan_mask), true_mask()[::-1]) > 0.95
    np.testing.assert_allclose(nibabel.load(head.scan_mask).affine, nibabel.load(head.scan).affine)
    for image in map(nibabel.load, (head.volume, head.mask)):
        assert image.shape == COARSE.shape
        np.testing.assert_allclose([image.get_qform(), image.get_sform()], [COARSE.affine] * 2)
    assert not voxels(head.volume)[voxels(head.mask) == 0].any()
    assert dice(voxels(head.volume), voxels(head.mask)) > 0.99


def test_left_stays_left(head):
    assert value_at(head.volume, MARK) < 0.5 < 0.9 < value_at(head.volume, MARK * [-1, 1, 1]) < 1.1


def test_the_bias_field_is_removed(head):
    volume = voxels(head.volume)
    left, right = (side[side > 0].mean() for side in (volume[:10], volume[-10:]))
    assert right / left == pytest.approx(1, abs=0.04)  # It was 1.5.


def test_a_stripped_brain_in_another_pose_and_axis_order_gives_the_same_volume(head, tmp_path):
    upright = resample_to_output(scan(pose((-15, 0, 0)), stripped=True), 2.5)
    brain = preprocess(upright.as_reoriented([[2, 1], [0, -1], [1, 1]]), tmp_path)
    assert dice(voxels(brain.mask), voxels(head.mask)) > 0.97
    assert inner_correlation(brain, head) > 0.95


def test_rigid_registration_keeps_a_large_brains_size(tmp_path):
    large = pose((10, 0, 0), scale=1.08)
    result = preprocess(
        scan(large, stripped=True), tmp_path, dataclasses.replace(COARSE, registration="rigid")
    )
    np.testing.assert_allclose(result.transform[:3, :3], large[:3, :3] / 1.08, atol=0.01)
    assert voxels(result.mask).sum() * 4**3 == pytest.approx(true_mask().sum() * (3 * 1.08) ** 3, rel=0.02)


def test_a_head_stored_back_to_front_is_singled_out(tmp_path):
    result = preprocess(scan(pose((0, 0, 180)), stripped=True), tmp_path)
    assert (
        "Registration failed" in result.error and "scan.nii" in result.error and "orientation" in result.error
    )
    assert result.volume is None and result.picture.name.endswith("FAILED.png") and result.picture.is_file()
    assert not list(tmp_path.glob("*.nii.gz"))


@pytest.mark.parametrize(
    ("transform", "slices", "output", "cause"),
    [
        (pose(scale=0.5), 87, pose(), "0.50 times"),
        (pose(), 62, pose(), "covers only"),
        (pose(), 87, pose(shift=(30, 0, 0)), "outside the output"),
    ],
)
def test_implausible_registrations(transform, slices, output, cause):
    brain = Volume(true_mask()[..., :slices], scan().affine)
    assert cause in quality.failure(brain, COARSE.grid.transformed(output), transform, match=0.9)


def test_settings_survive_json_and_are_checked():
    settings = Settings("rigid", 1, "las")
    assert Settings(**json.loads(json.dumps(dataclasses.asdict(settings)))) == Settings("rigid", 1.0, "LAS")
    assert (Settings().shape, settings.shape) == ((84, 104, 80), (168, 208, 160))
    for name, value in [
        ("registration", "warp"),
        ("voxel_size", 0),
        ("voxel_size", np.nan),
        ("orientation", "L"),
    ]:
        with pytest.raises(ValueError, match=name.replace("_", " ")):
            Settings(**{name: value})


@pytest.fixture(scope="module")
def real_heads(data_folder, tmp_path_factory):
    """Pairs of a result and the path of its reference mask."""
    mri = data_folder / "mri"
    masks = {
        p: p.with_name(p.name.replace("T1", "T1_DLMUSE")) for p in sorted(mri.glob("ixi_heads/*T1.nii.gz"))
    }
    masks[mri / "templates/colin27_t1_head_2mm.nii.gz"] = mri / "templates/colin27_brain_mask_2mm.nii.gz"
    results = preprocess_scans(list(masks), tmp_path_factory.mktemp("real"), Settings())
    return list(zip(results, masks.values(), strict=True))


def test_real_masks(real_heads):
    overlaps = [dice(voxels(result.scan_mask), voxels(reference)) for result, reference in real_heads]
    print("Dice:", np.round(overlaps, 3))
    assert len(overlaps) == 4 and min(overlaps) >= 0.92


def test_a_real_head_tilted_by_15_degrees(real_heads, tmp_path):
    straight, _ = real_heads[0]
    image = nibabel.load(straight.scan)
    nodding = nibabel.Nifti1Image(image.get_fdata(), pose((15, 0, 0)) @ image.affine)
    likeness = inner_correlation(straight, preprocess(resample_to_output(nodding, 2), tmp_path, Settings()))
    print(f"Correlation: {likeness:.3f}")
    assert likeness > 0.97


def test_a_real_head_and_its_stripped_brain_give_the_same_volume(real_heads, data_folder, tmp_path):
    whole, _ = real_heads[0]
    brain = data_folder / "mri" / "ixi_brains" / whole.scan.name.replace("T1", "T1_brain")
    (stripped,) = preprocess_scans([brain], tmp_path, Settings())
    likeness, overlap = inner_correlation(whole, stripped), dice(voxels(whole.mask), voxels(stripped.mask))
    print(f"Correlation: {likeness:.3f}, Dice: {overlap:.3f}")
    assert likeness > 0.99 and overlap > 0.98
