"""Prints a Markdown table of errors and timings for each device."""

import tensorflow as tf

from tf_spline.check import compare
from tf_spline.check.cases import Case, cases
from tf_spline.check.compare import PRECISIONS, Results
from tf_spline.ops.library import gpu_problem, kernel_info

_FIRST_WIDTH, _WIDTH = 26, 9


def check_devices() -> list[str]:
    """Returns a description of each mismatch."""
    references = compare.references()
    titles = {"CPU:0": f"CPU ({kernel_info()['cpu']})"}
    for number, gpu in enumerate(tf.config.get_visible_devices("GPU")):
        titles[f"GPU:{number}"] = f"GPU:{number}" + (" (CPU kernels)" if gpu_problem(gpu) else "")
    mismatches = []
    for device, title in titles.items():
        print()
        _print_row(title, [*PRECISIONS, "ms"])
        _print_row("---", ["---"] * (len(PRECISIONS) + 1))
        for name, case in cases().items():
            with tf.device(device):
                cells, problems = _check(case, references[name])
            _print_row(name, cells)
            mismatches += [f"{title}, {name}, {problem}" for problem in problems]
        _print_row("Tolerance", [*(f"{each.tolerance:.0e}" for each in PRECISIONS.values()), ""])
    return mismatches


def _check(case: Case, reference: Results) -> tuple[list[str], list[str]]:
    """A row of the table, and what went wrong."""
    cells, problems = [], []
    for name, precision in PRECISIONS.items():
        if "x" not in case.leaves and precision.dtype.size == 2:  # Only features may be 16-bit.
            cells.append("")
            continue
        try:
            results = compare.run(case, precision)
        except tf.errors.OpError as error:
            cells.append("FAILED")
            problems.append(f"{name}: {error.message}")
            continue
        errors = {result: compare.relative_error(results[result], reference[result]) for result in reference}
        wrong = {result: error for result, error in errors.items() if error > precision.tolerance}
        cells.append(f"{max(errors.values()):.0e}{' BAD' if wrong else ''}")
        problems += [f"{name}: {result} is off by {error:.1e}" for result, error in wrong.items()]
    return [*cells, "" if problems else f"{compare.milliseconds(case):.2f}"], problems


def _print_row(first: str, cells: list[str]) -> None:
    print(f"| {first:<{_FIRST_WIDTH}} |", *(f"{cell:<{_WIDTH}} |" for cell in cells), flush=True)
