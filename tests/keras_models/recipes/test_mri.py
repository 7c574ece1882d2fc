"""`train mri` and `predict`, on small made-up volumes that need no registration."""

import csv
import dataclasses

import keras
import nibabel
import numpy as np
import pytest
import tensorflow as tf
from scipy.ndimage import center_of_mass, gaussian_filter, shift
from scipy.special import softmax
from sklearn.linear_model import RidgeCV
from sklearn.metrics import confusion_matrix

import tf_spline
from keras_models import scan_prediction
from keras_models.cohort.splits import plan_splits, stratified_folds
from keras_models.cohort.table import read_cohort
from keras_models.datasets.sampling import epoch_batches
from keras_models.datasets.volumes import VolumeStore, stored_scans, training_batches
from keras_models.recipes import mri
from keras_models.recipes.mri import report, training, voxel_ridge
from keras_models.rfnn_3d import cnn_3d, fixed_and_trained, rfnn_3d
from tests.support.cohort_samples import LESION, SETTINGS, without_registration, write_cohort
from tests.support.commands import evaluate, predict, read_run, run


@pytest.fixture(scope="module", autouse=True)
def _without_registration():
    with without_registration() as asked:
        yield
    assert set(asked) <= {SETTINGS}


def train(table, out, *options):
    cache = table.parent / "cache"
    return run("train", "mri", "--table", table, "--out", out, "--cache", cache, "--voxel-size", 8, *options)


def read_predictions(folder):
    with (folder / "predictions.csv").open(newline="") as stream:
        return {name: np.array(cells) for name, *cells in zip(*csv.reader(stream), strict=True)}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture(scope="module")
def diagnosis(table):
    assert train(table, table.parent / "dx", "--label", "DX", "--folds", 2) == 0
    return table.parent / "dx"


@pytest.fixture
def store(table):
    scans = [record.scan for record in read_cohort(table, "age").records]
    with stored_scans(scans, SETTINGS.shape, table.parent) as store:
        yield store


def test_folds_learn_a_rare_class_and_report_each_scans_own_fold(diagnosis):
    metrics = read_run(diagnosis, "predictions.csv", "roc.png", "confusion.png")
    assert (metrics["classes"], metrics["people"], metrics["scans"]) == (["CN", "AD"], 24, 28)
    assert metrics["test_balanced_accuracy"] > 0.9 and metrics["linear"]["test_auc"] > 0.9
    assert metrics["majority_share"] == pytest.approx(0.75)

    rows = read_predictions(diagnosis)
    assert len(set(zip(rows["subject"], rows["fold"], strict=True))) == 24
    assert all(subject.startswith("'=") for subject in rows["subject"])
    table = confusion_matrix(
        rows["label"], rows["prediction"], labels=["CN", "AD"], sample_weight=np.float64(rows["weight"])
    )
    np.testing.assert_allclose(metrics["confusion_matrix"], table)
    printed = report.summary(metrics).splitlines()
    assert "75.0%" in printed[-5] and printed[-1].split() == ["AD", *(f"{n:g}" for n in table[1])]
    right = rows["label"] == rows["prediction"]
    assert np.average(right, weights=np.float64(rows["weight"])) == pytest.approx(metrics["test_accuracy"])

    volumes = np.float32([tf_spline.io.read_volume(scan)[0] for scan in rows["scan"]])[..., None]
    model = keras.saving.load_model(diagnosis / "model.keras")
    maps = model.get_layer("tissue_maps")(volumes)
    logits = np.array([model.get_layer(f"fold{number}")(maps) for number in (1, 2)])
    own = softmax(logits[np.int64(rows["fold"]) - 1, np.arange(28)], axis=1)
    np.testing.assert_allclose(np.float64(rows["probability_AD"]), own[:, 1], atol=1e-4)
    served = tf.saved_model.load(str(diagnosis / "saved_model"))
    np.testing.assert_allclose(served.serve(volumes), logits.mean(axis=0), atol=1e-4)


def test_predict_writes_saliency_in_both_spaces_and_over_no_file(diagnosis, table, tmp_path, capsys):
    scans = [table.parent / name for name in ("4.nii", "5.nii")]
    rows = predict(diagnosis, *scans, "--saliency", tmp_path)
    assert rows["prediction"] == ["AD", "CN"] and rows["saliency"][0] == str(tmp_path / "4_saliency.nii.gz")
    scan, on_scan, in_mni = map(
        nibabel.load, (scans[0], rows["saliency"][0], tmp_path / "4_saliency_mni.nii.gz")
    )
    np.testing.assert_array_equal(on_scan.affine, scan.affine)
    np.testing.assert_array_equal(in_mni.affine, SETTINGS.affine)
    np.testing.assert_allclose(on_scan.get_fdata(), in_mni.get_fdata(), atol=1e-6)
    np.testing.assert_array_equal(in_mni.get_fdata() > 0, scan.get_fdata() > 0)
    peak = np.unravel_index(in_mni.get_fdata().argmax(), SETTINGS.shape)
    assert np.abs(np.subtract(peak, LESION)).max() <= 4

    assert run("predict", diagnosis, scans[0], "--saliency", tmp_path) == 1
    assert "4_saliency_mni.nii.gz exists" in capsys.readouterr().err


def test_predict_takes_a_folder_and_an_analyze_pair_once(diagnosis, table, tmp_path):
    scan = nibabel.load(table.parent / "4.nii")
    nibabel.Nifti1Pair(scan.get_fdata(), scan.affine).to_filename(tmp_path / "a.img")
    scan.to_filename(tmp_path / "b.nii.gz")
    (tmp_path / "b.json").write_text("{}")
    rows = predict(diagnosis, tmp_path)
    assert rows["file"] == [str(tmp_path / "a.hdr"), str(tmp_path / "b.nii.gz")]
    assert rows["prediction"] == ["AD", "AD"]


def test_a_bad_scan_stops_no_other_prediction(diagnosis, table, tmp_path, capsys):
    (tmp_path / "empty.nii").touch()
    assert run("predict", diagnosis, tmp_path / "empty.nii", table.parent / "4.nii") == 1
    out, err = capsys.readouterr()
    assert "4.nii,AD," in out and "empty.nii" not in out and "1 of 2 scans" in err and "empty.nii" in err


def test_a_run_of_another_preprocessing_method_is_refused(diagnosis, table, monkeypatch, capsys):
    monkeypatch.setattr(scan_prediction, "METHOD_VERSION", 0)
    assert run("predict", diagnosis, table.parent / "4.nii") == 1
    assert "by a method that this release lacks" in capsys.readouterr().err


def test_a_mirrored_fold_gives_mirror_images_one_answer(table, store, rng):
    cohort = read_cohort(table, "age")
    result = training.train_folds(
        cohort, store, plan_splits(cohort, 2, 0)[:1], mri.Settings(epochs=1, mirror=True)
    )
    fold = result.model.get_layer("fold1")
    maps = rng.random((2, *fold.input_shape[1:]), "float32")
    assert fold(maps)[0] != fold(maps)[1]
    np.testing.assert_allclose(fold(maps), fold(maps[:, ::-1]), rtol=1e-6)


def test_regression_on_a_fixed_split_past_a_failed_scan(tmp_path, capsys):
    table, options = write_cohort(tmp_path), ("--label", "age", "--split", "set")
    (tmp_path / "7.nii").write_bytes(b"")
    assert train(table, tmp_path / "run", *options) == 1
    assert "7.nii. To go on without" in capsys.readouterr().err and not (tmp_path / "run").exists()

    assert train(table, tmp_path / "run", *options, "--skip-failed") == 0
    metrics = read_run(tmp_path / "run", "predictions.csv", "predictions.png")
    assert metrics["left_out"] == {"a scan that failed preprocessing": [9]} and metrics["test_people"] == 8
    assert metrics["test_mae"] < 6 and metrics["linear"]["test_mae"] < 3  # The mean age is off by 15.
    rows = read_predictions(tmp_path / "run")
    again = predict(tmp_path / "run", *rows["scan"])
    np.testing.assert_allclose(np.float64(again["prediction"]), np.float64(rows["prediction"]), rtol=1e-4)
    assert len(metrics["history"]["val_mae"]) == 30

    lines = table.read_text().splitlines()
    (tmp_path / "new.csv").write_text("\n".join([lines[0], *(line for line in lines if ",test," in line)]))
    scores = evaluate(tmp_path / "run", "--table", tmp_path / "new.csv", "--cache", tmp_path / "cache")
    assert (
        scores["test_mae"] == pytest.approx(metrics["test_mae"], rel=1e-4) and not scores["training_examples"]
    )


def test_evaluate_counts_the_scans_that_were_trained_on(diagnosis, table, capsys):
    scores = evaluate(diagnosis, "--table", table, "--cache", table.parent / "cache")
    assert scores["classes"] == ["CN", "AD"] and scores["test_auc"] > 0.9
    assert scores["training_examples"] == 28 and "Warning: 28 of these 28" in capsys.readouterr().err
    assert run("evaluate", diagnosis, "--data", table.parent) == 1
    assert "--data does not apply" in capsys.readouterr().err

    lines = table.read_text().splitlines()
    (controls := table.with_name("controls.csv")).write_text("\n".join(x for x in lines if ",AD," not in x))
    scores = evaluate(diagnosis, "--table", controls, "--cache", table.parent / "cache")
    assert scores["test_specificity"] == scores["test_accuracy"] and scores["test_auc"] is None


def test_train_takes_what_read_cohort_returns(table):
    settings = mri.Settings(voxel_size=8, epochs=1, cache=table.parent / "cache")
    model, metrics = mri.train(read_cohort(table, "dx", split="set"), settings)
    assert model.output_shape == (None, 2) and metrics["test_people"] == 8


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_a_copy_of_a_scan_under_another_id_is_refused(tmp_path, capsys, dtype):
    table = write_cohort(tmp_path)
    nibabel.load(tmp_path / "5.nii").to_filename(tmp_path / "20.nii", dtype=dtype)
    assert train(table, tmp_path / "run", "--label", "age") == 1
    assert "same image" in capsys.readouterr().err


def test_the_command_takes_codes_and_an_encoding_and_prints_its_matches(tmp_path, capsys):
    scans = [tmp_path / f"{person}.nii" for person in "abcd"]
    for scan in scans:
        scan.touch()
    (table := tmp_path / "table.csv").write_bytes("ID,пол\na,-1\nb,м\nc,999\nd,ж".encode("cp1251"))
    options = tmp_path / "run", "--label", "пол", "--scans", tmp_path, "--encoding", "cp1251"
    assert train(table, *options) == 1
    assert "add --missing -1 999" in capsys.readouterr().err
    assert train(table, *options, "--missing", -1, 999) == 1  # Two people are too few.
    printed = capsys.readouterr().out
    assert "ж (1), м (1)" in printed and f"Line 3: b, пол м, {scans[1]}" in printed
    assert train(table, *options, "--missing", "none") == 1
    assert "4 scans of 4 people" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [(None, None, 0o700), (None, 0o755, 0o700), ("chosen", None, 0o700), ("chosen", 0o750, 0o750)],
)
def test_the_cache_is_private_unless_the_user_shares_it(tmp_path, monkeypatch, name, before, after):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache = tmp_path / (name or "tf-spline")
    if before:
        cache.mkdir()
        cache.chmod(before)
    options = ["--table", tmp_path / "absent.csv", "--label", "age", *["--cache", cache] * bool(name)]
    assert run("train", "mri", "--out", tmp_path / "run", *options) == 1
    assert cache.stat().st_mode & 0o777 == after


def test_test_people_have_no_say_in_either_model(table, tmp_path):
    cohort = read_cohort(table, "age", split="set")
    [split] = plan_splits(cohort, 5, 0)
    nibabel.save(nibabel.Nifti1Image(np.full(SETTINGS.shape, 9, "f4"), np.eye(4)), tmp_path / "odd.nii")
    others = [each._replace(label=500.0) if each.side == "test" else each for each in cohort.records]
    others[split.test[-1]] = others[split.test[-1]]._replace(scan=tmp_path / "odd.nii")
    results = []
    for each in (cohort, dataclasses.replace(cohort, records=others)):
        with stored_scans([record.scan for record in each.records], SETTINGS.shape, tmp_path) as store:
            results.append(training.train_folds(each, store, [split], mri.Settings(epochs=2)))
    for name in ("network", "linear"):
        np.testing.assert_allclose(*(getattr(result, name)[:-1] for result in results), rtol=1e-5)


@pytest.mark.parametrize("label", ["age", "dx"])
def test_the_linear_control_is_ridge_regression_on_the_voxels(table, store, monkeypatch, label):
    monkeypatch.setattr(voxel_ridge, "_BLOCK_BYTES", 2**19)
    monkeypatch.setattr(voxel_ridge, "_PENALTIES", np.array([0.01, 1, 100]))
    cohort = read_cohort(table, label)
    split = plan_splits(cohort, 3, 0)[0]
    train = cohort.take(split.train)
    voxels = np.float64([store[row].ravel() for row in range(len(store))])
    penalties = voxel_ridge._PENALTIES * voxels[split.train].var(axis=0).sum()
    folds = stratified_folds(train, 4 if cohort.classes else 5, 0)
    ridge = RidgeCV(
        penalties, cv=[(fold.train, fold.test) for fold in folds], scoring="neg_mean_squared_error"
    )
    ridge.fit(voxels[split.train], train.targets, sample_weight=train.balanced_weights)
    found = voxel_ridge.ridge_outputs(voxel_ridge.gram_matrix(store), cohort, split, 0)
    np.testing.assert_allclose(found[:, -1], ridge.predict(voxels[split.test]), atol=1e-6)


def test_batches_are_balanced_by_class_and_by_person(table, rng):
    cohort = read_cohort(table, "dx")
    epochs = [epoch_batches(cohort.targets, cohort.balanced_weights, 8, rng) for _ in range(200)]
    batches = np.concatenate(epochs)
    assert (cohort.targets[batches].sum(axis=1) == 4).all()
    shares = np.bincount(cohort.people[batches.ravel()]) / batches.size
    np.testing.assert_allclose(shares, np.where(cohort.strata, 1 / 12, 1 / 36), rtol=0.1)


def test_augmentation_shifts_by_part_of_a_voxel_and_never_mirrors(store):
    volumes, _ = next(iter(training_batches(store, np.array([0]), np.zeros(1), np.ones(1), 40, seed=0)))
    directions = set()
    for volume in volumes.numpy():
        offset = np.subtract(center_of_mass(np.float64(volume)), center_of_mass(np.float64(store[0])))
        assert np.abs(offset).max() <= 0.4
        np.testing.assert_allclose(volume, shift(store[0], offset, order=1), atol=1e-5)
        directions.add(tuple(np.sign(offset.round(5))))
    assert len(directions) == 6


def test_mirroring_swaps_left_and_right_in_some_volumes(tmp_path):
    volume = np.zeros((12, 5, 5, 1), np.float32)
    volume[2, 2, 2] = 1
    with VolumeStore([volume], volume.shape, tmp_path) as store:
        batches = training_batches(store, np.array([0]), np.zeros(1), np.ones(1), 16, seed=0, mirror=True)
        places = np.argwhere(next(iter(batches))[0])[:, 1]
    assert set(places // 6) == {0, 1} and np.isin(places, [1, 2, 3, 8, 9, 10]).all()


@pytest.mark.parametrize("builder", [rfnn_3d, cnn_3d])
def test_finer_voxels_get_more_stages(builder):
    for shape, stages in (((21, 26, 20), 2), ((84, 104, 80), 3), ((182, 218, 182), 4)):
        model = builder(3, (*shape, 1))
        assert model.output_shape == (None, 3)
        assert max(model.get_layer(f"conv{stages}").output.shape[1:4]) <= 7
    with pytest.raises(ValueError, match="all known"):
        builder(3, (None, None, None, 1))


def test_tissue_maps_are_blurred_triangles_of_the_brightness(rng):
    volume = rng.uniform(-0.2, 1.5, (9, 11, 7, 2))
    levels = 5 * volume[..., None].clip(max=1)
    triangles = np.maximum(1 - np.abs(levels - np.arange(1, 6)), 0).reshape(9, 11, 7, 10)
    expected = gaussian_filter(triangles, 1, radius=2, mode="constant", axes=(0, 1, 2))[::2, ::2, ::2]
    fixed, _ = fixed_and_trained(rfnn_3d(1, volume.shape))
    assert not fixed.trainable_weights
    np.testing.assert_allclose(fixed(volume[None])[0], expected, atol=1e-3)
