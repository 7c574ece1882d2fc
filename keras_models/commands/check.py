"""Compare every op and gradient, in every precision and on each device, with the CPU's float64."""

import argparse

from keras_models.commands import info


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has no options."""


def run(args: argparse.Namespace) -> None:
    from keras_models.check.report import check_devices

    info.run(args)
    print("\nErrors are relative to a result's largest value. Times are for forward and backward in float32.")
    if mismatches := check_devices():
        print("", *mismatches, sep="\n")
        raise ValueError(
            f"{len(mismatches)} results do not match. Please report this, with the output above."
        )
    print("\nAll results match.")
