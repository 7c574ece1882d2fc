"""The benchmark's stock forms must do the same job as ours, or its ratios mean nothing."""

import numpy as np
import pytest

from benchmarks import graphs, report
from benchmarks.gaussian import GaussianWorkload
from benchmarks.spline import SplineWorkload
from tests.support.checks import assert_close

_GRAPH = graphs.many(2, graphs.nearest, 9, 2, 3)


@pytest.mark.parametrize(
    ("workload", "forms"),
    [
        (SplineWorkload(_GRAPH, (3, 4), (3, 4), degree=2), ["aggregate_first", "transform_first", "sparse"]),
        (SplineWorkload(_GRAPH, (3, 4), (3, 4), aggregation="max"), ["maximum"]),
        (GaussianWorkload((2, 9, 12, 2), 3, (1, 2), 2, strides=2), ["banded", "depthwise", "folded"]),
    ],
)
def test_stock_forms_agree_with_ours(rng, workload, forms):
    workload.prepare(rng)
    for form in forms:
        for theirs, ours in zip(workload.step(form)(), workload.step("ours")(), strict=True):
            assert_close(theirs, ours, 1e-4)


def test_means_are_geometric_and_leave_out_what_was_not_measured():
    results = [
        report.Result(name, 2.0, 1.0, stock=stock) for name, stock in zip("abc", [4, 16, np.nan], strict=True)
    ]
    header, *_, mean = report.table("Job", results).splitlines()
    assert dict(zip(header.split(" | "), mean.split(" | "), strict=True))["Speed-up"] == "4.0x"
    assert "Floor" not in header
    assert len(report.chart({"Job": results}).axes[0].patches) == 2
