"""Apply a run to new meshes, graphs, images or brain scans, and print the predictions as CSV."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from keras_models.csv_output import write_rows
from keras_models.datasets.files import data_files
from keras_models.runs import read_metrics

Rows = Iterator[list[object]]
_MAX_LISTED_ERRORS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RUN", help="a folder that `train` or `demo` wrote")
    parser.add_argument(
        "paths",
        type=Path,
        nargs="+",
        metavar="PATH",
        help="meshes, images, raw scans, graphs as .npz, or folders of them",
    )
    scans = parser.add_argument_group("for a run of `train mri`")
    scans.add_argument("--saliency", type=Path, metavar="DIR", help="write saliency maps there, as NIfTI")
    scans.add_argument(
        "--orientation", metavar="AXES", help="for scans that do not tell theirs (default: the run's)"
    )


def run(args: argparse.Namespace) -> None:
    for path in args.paths:
        if not (path.is_file() or path.is_dir()):
            raise FileNotFoundError(f"There is no file at {path}, and no folder.")
    on_scans = read_metrics(args.folder).get("task") == "mri"
    if not on_scans and (args.saliency or args.orientation):
        raise ValueError(f"--saliency and --orientation are for runs of `train mri`, unlike {args.folder}.")
    write_rows(sys.stdout, (_scan_rows if on_scans else _rows)(args))


def _files(paths: list[Path], suffixes: tuple[str, ...]) -> list[Path]:
    """Replaces each folder by its files with these suffixes, at any depth."""
    from keras_models.datasets.analyze_pairs import one_per_pair

    files = []
    for path in paths:
        if path.is_file():
            files.append(path)
            continue
        with data_files(path) as inside:
            found = one_per_pair([file for file in inside if file.name.lower().endswith(suffixes)])
        if not found:
            raise ValueError(f"{path} holds no file that this run reads: {', '.join(sorted(suffixes))}.")
        files += found
    return files


def _rows(args: argparse.Namespace) -> Rows:
    """A bad file stops no other. The error comes after their rows."""
    from keras_models.prediction import Predictor

    predictor = Predictor(args.folder)
    files, errors = _files(args.paths, predictor.suffixes), []
    yield ["file", *["node"] * predictor.per_node, "prediction", "probability"]
    for file in files:
        try:
            labels, probabilities = predictor(file)
        except ValueError as error:
            errors.append(str(error))
            continue
        for node, (label, probability) in enumerate(zip(labels, probabilities, strict=True)):
            yield [str(file), *[node] * predictor.per_node, label, f"{probability:.4f}"]
    _raise_any(errors, len(files), "files")


def _scan_rows(args: argparse.Namespace) -> Rows:
    """A bad scan stops no other. The error comes after their rows."""
    from keras_models.scan_prediction import ScanPredictor
    from tf_spline.io import VOLUME_SUFFIXES

    predictor = ScanPredictor(args.folder, args.orientation)
    files = _files(args.paths, VOLUME_SUFFIXES)
    maps = _saliency_files(files, args.saliency) if args.saliency else {}
    with tempfile.TemporaryDirectory(prefix="tf-spline-") as scratch:
        scans = predictor.preprocess(files, Path(scratch))
        yield ["file", "prediction", *["probability"] * bool(predictor.classes), *["saliency"] * bool(maps)]
        for scan in (each for each in scans if not each.error):
            label, probability = predictor(scan)
            cells = [label, f"{probability:.4f}"] if predictor.classes else [float(f"{label:.6g}")]
            row: list[object] = [str(scan.scan), *cells]
            if maps:
                (in_mni, on_scan), (mni_file, scan_file) = predictor.saliency(scan), maps[scan.scan]
                in_mni.save(mni_file, "mni")
                on_scan.save(scan_file, "scanner")
                row.append(str(scan_file))
            yield row
    _raise_any([scan.error for scan in scans if scan.error], len(scans), "scans")


def _raise_any(errors: list[str], count: int, noun: str) -> None:
    if errors:
        causes = "; ".join(error.rstrip(".") for error in errors[:_MAX_LISTED_ERRORS])
        raise ValueError(f"{len(errors):,} of {count:,} {noun} have no prediction. {causes}.")


def _saliency_files(scans: list[Path], folder: Path) -> dict[Path, tuple[Path, Path]]:
    """Names each scan's two maps after it, with a number in front if scans share a name."""
    from keras_models.preprocessing import scan_name

    names = {scan: scan_name(scan) for scan in scans}
    if len(set(names.values())) < len(names):
        names = {scan: f"{number}_{name}" for number, (scan, name) in enumerate(names.items(), start=1)}
    files = {
        scan: (folder / f"{name}_saliency_mni.nii.gz", folder / f"{name}_saliency.nii.gz")
        for scan, name in names.items()
    }
    if taken := next((file for pair in files.values() for file in pair if file.exists()), None):
        raise FileExistsError(f"{taken} exists. Choose another folder for --saliency.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # The maps show patients' brains.
    return files
