"""Repeat the paper's MNIST experiment, as a table and a plot. Run it again to resume."""

import argparse
from pathlib import Path

from keras_models.commands.options import MNIST_HELP, add_data_option, positive
from keras_models.mnist_table import plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_option(parser, MNIST_HELP, required=False)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the runs and the report")
    parser.add_argument(
        "--schedule",
        choices=("short", "paper"),
        default="short",
        help="the default has fewer and shorter runs, except of RFNN on 300 and 1,000 images",
    )
    parser.add_argument(
        "--sizes",
        type=int,
        nargs="+",
        choices=plan.SIZES,
        default=plan.SIZES,
        help="only these training sizes",
    )
    parser.add_argument("--runs", type=positive, metavar="N", help="replaces the number of runs per figure")
    parser.add_argument("--epochs", type=positive, metavar="N", help="replaces the epochs of every run")
    parser.add_argument(
        "--jobs", type=positive, metavar="N", help="trainings side by side (default: one per core, up to 8)"
    )


def run(args: argparse.Namespace) -> None:
    from keras_models.mnist_table import launch, report

    trials = plan.trials(args.schedule, args.sizes, args.runs, args.epochs)
    launch.train_missing(trials, args.data, args.out / "runs", args.jobs)
    cells = report.read_cells(trials, args.out / "runs")
    table = report.markdown(cells)
    (args.out / "table.md").write_text(table, encoding="utf-8")
    print(f"\n{table}")
    report.accuracy_figure(cells).savefig(args.out / "accuracy.png", dpi=120)
    print(f"Saved table.md and accuracy.png in {args.out}")
