"""Bring T1-weighted MRI scans into MNI space as normalised brains, with masks and pictures to check."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from keras_models.commands.options import positive

if TYPE_CHECKING:
    from keras_models.preprocessing import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scans", type=Path, nargs="+", metavar="SCAN", help="heads or stripped brains: NIfTI, MGZ or Analyze"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="a folder for the results, which are reused"
    )
    add_settings_options(parser, registration_default="affine")
    parser.add_argument(
        "--workers", type=positive, metavar="N", help="scans at once (default: one per core, up to 8)"
    )


def add_settings_options(parser: argparse.ArgumentParser, registration_default: str) -> None:
    """Adds the options that `read_settings` reads."""
    parser.add_argument(
        "--registration",
        choices=("affine", "rigid"),
        default=registration_default,
        help=f"rigid keeps each brain's own size and shape (default: {registration_default})",
    )
    parser.add_argument(
        "--voxel-size", type=float, default=2.0, metavar="MM", help="of the preprocessed scans (default: 2)"
    )
    parser.add_argument(
        "--orientation",
        metavar="AXES",
        help="where the stored axes point, such as LAS, if a file does not tell",
    )


def read_settings(args: argparse.Namespace) -> "Settings":
    from keras_models.preprocessing import Settings

    return Settings(args.registration, args.voxel_size, args.orientation)


def run(args: argparse.Namespace) -> None:
    from keras_models.preprocessing import preprocess_scans

    results = preprocess_scans(args.scans, args.out, read_settings(args), args.workers)
    failed = [str(result.scan) for result in results if result.error]
    print(f"{len(results) - len(failed)} of {len(results)} scans are ready in {args.out}")
    if failed:
        raise ValueError(f"{len(failed)} of {len(results)} scans failed: {', '.join(failed)}")
