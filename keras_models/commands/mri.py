"""Classify brain scans, or predict a number from them, given a table of participants."""

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_models.commands.options import add_cache_option, add_train_options, create_cache, whole_number
from keras_models.commands.preprocess import add_settings_options, read_settings
from keras_models.commands.training import start_training

if TYPE_CHECKING:
    from keras_models.cohort.cohort import Cohort
    from keras_models.preprocessing import Settings

_DEFAULT_FOLDS = 5
_TABLE_OPTIONS = (
    "scans",
    "pattern",
    "subject",
    "path",
    "split",
    "classes",
    "regression",
    "missing",
    "encoding",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--table", type=Path, required=True, metavar="FILE", help="CSV, TSV or xlsx, with a row per scan"
    )
    parser.add_argument("--label", required=True, metavar="COLUMN", help="the class or number to predict")
    add_train_options(parser, default_epochs="30")
    parser.add_argument(
        "--scans",
        type=Path,
        metavar="DIR",
        help="where to find each subject's scans, or relative paths start",
    )
    parser.add_argument("--pattern", metavar="GLOB", help="match only such scans, as in '*mpr-1*'")
    parser.add_argument(
        "--subject", metavar="COLUMN", help="the person (default: that of BIDS, ADNI, OASIS, ABIDE or IXI)"
    )
    parser.add_argument(
        "--path", metavar="COLUMN", help="the scan's file (default: the column that has files)"
    )
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument(
        "--classes", type=_names, metavar="A,B", help="use only these; of two, the second is the positive one"
    )
    kind.add_argument("--regression", action="store_true", help="predict a number, even if it has few values")
    parser.add_argument(
        "--missing",
        nargs="+",
        action=_MissingValues,
        metavar="VALUE",
        help="labels that mean missing, such as -1 999; or none, if such numbers are real",
    )
    parser.add_argument(
        "--encoding", metavar="NAME", help="of the table, such as cp1251 (default: Unicode or Windows-1252)"
    )
    test = parser.add_mutually_exclusive_group()
    test.add_argument(
        "--folds", type=whole_number(2, 1000), metavar="N", help=f"of people (default: {_DEFAULT_FOLDS})"
    )
    test.add_argument("--split", metavar="COLUMN", help="a fixed split, which says train or test")
    parser.add_argument(
        "--model", choices=("structured", "cnn"), default="structured", help="cnn is the plain control"
    )
    parser.add_argument(
        "--mirror", action="store_true", help="also learn from mirror images, if the label has no side"
    )
    add_settings_options(parser, registration_default="rigid")
    add_cache_option(parser, "preprocessed scans and their pictures")
    parser.add_argument(
        "--skip-failed", action="store_true", help="leave out scans that cannot be preprocessed, and go on"
    )


def run(args: argparse.Namespace) -> None:
    with start_training(args, "mri") as training:
        from keras_models.cohort.splits import plan_splits
        from keras_models.cohort.table import read_cohort
        from keras_models.datasets.volumes import stored_scans
        from keras_models.preprocessing import METHOD_VERSION
        from keras_models.recipes import mri, mri_report

        settings, cache, folds = read_settings(args), args.cache.expanduser(), args.folds or _DEFAULT_FOLDS
        if cache.resolve().is_relative_to(args.out.resolve()):
            raise ValueError("--cache must lie outside --out, which holds nothing but the run.")
        create_cache(cache)
        cohort = read_cohort(args.table, args.label, **{name: vars(args)[name] for name in _TABLE_OPTIONS})
        print(cohort.summary(), "Some of the matches:", cohort.examples(), sep="\n", flush=True)
        plan_splits(cohort, folds, args.seed)  # A bad split must not first show after hours of preprocessing.
        cohort, volumes = _preprocessed(cohort, cache, settings, args.skip_failed)

        recipe = mri.Recipe(args.model, args.epochs or mri.Recipe.epochs, mirror=args.mirror)
        splits = plan_splits(cohort, folds, args.seed)
        with stored_scans(volumes, settings.shape, cache) as store:
            data = [*store.digests, cohort.targets, cohort.people, *(split.train for split in splits)]
            result = mri.train(cohort, store, splits, recipe, args.seed, training.trainer(data))
        metrics = mri_report.metrics(cohort, result, args.seed)
        print(mri_report.summary(metrics), flush=True)
        metrics |= {"recipe": dataclasses.asdict(recipe), "preprocessing": dataclasses.asdict(settings)}
        metrics["preprocessing_version"] = METHOD_VERSION
        tables = [("predictions.csv", mri_report.predictions(result))]
        training.save(result.model, metrics, mri_report.figures(result), tables)


def _preprocessed(
    cohort: "Cohort", cache: Path, settings: "Settings", skip_failed: bool
) -> tuple["Cohort", list[Path]]:
    """Returns the cohort that remains, and each of its records' volume."""
    from keras_models.preprocessing import preprocess_scans

    print(f"Preprocessing into {cache}, which gets a picture of each scan to check.", flush=True)
    results = preprocess_scans([record.scan for record in cohort.records], cache, settings)
    volumes = [result.volume for result in results if result.volume]
    if failed := {result.scan: result.error for result in results if result.error}:
        if not (skip_failed and volumes):
            errors = "; ".join(error.rstrip(".") for error in failed.values())
            advice = " To train without them, add --skip-failed." if volumes else ""
            raise ValueError(f"{len(failed):,} of {len(results):,} scans failed. {errors}.{advice}")
        cohort = cohort.without("a scan that failed preprocessing", set(failed))
        print(cohort.summary(), flush=True)
    return cohort, volumes


class _MissingValues(argparse.Action):
    """Collects values between spaces or commas. `none` adds nothing, which leaves an empty list."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option: Any = None) -> None:
        listed = [] if values == ["none"] else ",".join(values).split(",")
        namespace.missing = (namespace.missing or []) + listed


def _names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if len(names) < 2 or not all(names):
        raise argparse.ArgumentTypeError(f"expected two or more names with commas between, not {text!r}")
    return names
