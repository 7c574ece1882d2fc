"""Classification or regression from brain scans, scored on held-out subjects."""

from __future__ import annotations

import dataclasses
import logging
from pathlib import Path
from typing import Any, NamedTuple

from etils import epy

from keras_models.recipes.mri.options import EvaluateOptions, PredictOptions, PreprocessOptions, Settings
from keras_models.recipes.recipe import Command, Metrics, Recipe, Result, Rows
from keras_models.recipes.settings import cache_folder

with epy.lazy_imports():
    import numpy as np

    from keras_models import prediction, preprocessing, scan_prediction
    from keras_models.cohort import cohort as cohorts
    from keras_models.cohort import splits, table
    from keras_models.datasets import files, volumes
    from keras_models.recipes import fitting
    from keras_models.recipes.mri import report, training

log = logging.getLogger(__name__)


class Scans(NamedTuple):
    """A cohort, and the preprocessed scan of each of its records."""

    cohort: cohorts.Cohort
    results: list[preprocessing.Result]

    def digests(self) -> list[str]:
        return [files.file_digest(each.volume) for each in self.results if each.volume]


def load(settings: Settings) -> Scans:
    """Reads the table with `read_cohort`, and preprocesses its scans."""
    _private_cache(settings.cache)
    cohort = table.read_cohort(settings.table, settings.label, **settings.table_arguments())
    log.info(f"{cohort.summary()}\nSome of the matches:\n{cohort.examples()}")
    return _prepare(cohort, settings)


def train(data: Scans | cohorts.Cohort, settings: Settings, trainer: fitting.Trainer | None = None) -> Result:
    """Trains a network and a linear control on each fold. The model is the mean of the networks.

    Args:
        data: what `load` or `read_cohort` returns.
    """
    scans = data if isinstance(data, Scans) else _prepare(data, settings)
    cohort, method = scans.cohort, _method(settings)
    folds = splits.plan_splits(cohort, settings.fold_count, settings.seed)
    brains = [each.volume for each in scans.results if each.volume]
    with volumes.stored_scans(brains, method.shape, cache_folder(settings.cache)) as store:
        outcome = training.train_folds(cohort, store, folds, settings, trainer)
    metrics = report.metrics(cohort, outcome, settings.seed)
    log.info(report.summary(metrics))
    trained = np.unique(np.concatenate([fold.train for fold in folds]))
    metrics |= {
        "recipe": settings.record(),
        "preprocessing": dataclasses.asdict(method),
        "preprocessing_version": preprocessing.METHOD_VERSION,
        "train_digests": np.array(scans.digests())[trained].tolist(),
    }
    tables = [("predictions.csv", list(report.predictions(outcome)))]
    return Result(outcome.model, metrics, [*tables, *report.figures(outcome)])


def predict(options: PredictOptions) -> Rows:
    predictor = scan_prediction.ScanPredictor(options.run, options.orientation)
    return predictor.rows(options.paths, options.saliency)


def evaluate(options: EvaluateOptions) -> Metrics:
    """Scores every labelled scan of a table. The label and the classes are the run's."""
    predictor = scan_prediction.ScanPredictor(options.run, options.orientation)
    kind: dict[str, Any] = {"classes": predictor.classes, "regression": not predictor.classes}
    label = options.label or predictor.metrics["label"]
    cohort = table.read_cohort(options.table, label, **options.table_arguments() | kind)
    log.info(cohort.summary())
    scans = _preprocess(cohort, _private_cache(options.cache), predictor.settings, options.skip_failed)
    outputs = np.array([predictor.outputs(scan) for scan in scans.results])
    scores = report.scores(scans.cohort, outputs, predictor.metrics["seed"])
    return scores | prediction.training_overlap(predictor.metrics, scans.digests())


def preprocess(options: PreprocessOptions) -> None:
    """Bring T1-weighted MRI scans into MNI space as normalised brains, with masks and pictures to check."""
    results = preprocessing.preprocess_scans(options.scans, options.out, _method(options), options.workers)
    failed = [str(result.scan) for result in results if result.error]
    log.info(f"{len(results) - len(failed)} of {len(results)} scans are ready in {options.out}")
    if failed:
        raise ValueError(f"{len(failed)} of {len(results)} scans failed: {', '.join(failed)}")


def _method(options: Settings | PreprocessOptions) -> preprocessing.Settings:
    return preprocessing.Settings(options.registration, options.voxel_size, options.orientation)


def _prepare(cohort: cohorts.Cohort, settings: Settings) -> Scans:
    splits.plan_splits(cohort, settings.fold_count, settings.seed)  # Refuses a bad split early.
    return _preprocess(cohort, _private_cache(settings.cache), _method(settings), settings.skip_failed)


def _preprocess(
    cohort: cohorts.Cohort, cache: Path, method: preprocessing.Settings, skip_failed: bool
) -> Scans:
    log.info(f"Preprocessing into {cache}, which gets a picture of each scan to check.")
    results = preprocessing.preprocess_scans([record.scan for record in cohort.records], cache, method)
    good = [result for result in results if result.volume]
    if failed := {result.scan: result.error for result in results if result.error}:
        if not (skip_failed and good):
            errors = "; ".join(error.rstrip(".") for error in failed.values())
            advice = " To go on without them, add --skip-failed." if good else ""
            raise ValueError(f"{len(failed):,} of {len(results):,} scans failed. {errors}.{advice}")
        cohort = cohort.without("a scan that failed preprocessing", set(failed))
        log.info(cohort.summary())
    return Scans(cohort, good)


def _private_cache(chosen: Path | None) -> Path:
    """A new cache, and the default one, become private. An existing other one may be shared on purpose."""
    folder = cache_folder(chosen)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.resolve() == cache_folder().resolve():
        folder.chmod(0o700)
    return folder


RECIPE = Recipe(
    name="mri",
    help="Classify brain scans, or predict a number from them, given a table of participants.",
    settings=Settings,
    load=load,
    train=train,
    content=lambda scans: (scans.digests(), [(r.person, r.label, r.side) for r in scans.cohort.records]),
    predict=Command(PredictOptions, predict),
    evaluate=Command(EvaluateOptions, evaluate),
    commands={"preprocess": Command(PreprocessOptions, preprocess)},
)
