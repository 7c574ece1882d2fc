"""The ops' CUDA code, run by the simulator in subprocesses."""

import dataclasses
import re
import subprocess
import sys

import pytest

from tests.cc.test_raw_ops import NAMES
from tests.simulator import events, launcher
from tests.simulator.direct import Module, kernels_in
from tests.support.checks import ROOT, run_python

RAW_OPS = "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/cc/test_raw_ops.py"
CHECK = "-m", "keras_models", "check"


def simulated(simulator, log, *arguments, **options):
    """Returns what the command printed, and its events."""
    log.touch()
    return run_python(*arguments, env=launcher.environment(simulator, log=log, **options)), events.read(log)


@pytest.fixture(scope="module")
def raw_ops(simulator, tmp_path_factory):
    return simulated(simulator, tmp_path_factory.mktemp("raw") / "log", *RAW_OPS, reverse=True)


@pytest.fixture(scope="module")
def check(simulator, tmp_path_factory):
    return simulated(simulator, tmp_path_factory.mktemp("check") / "log", *CHECK)


def test_raw_ops_pass_in_reverse_order(raw_ops):
    assert {event.op for event in raw_ops[1]} == set(NAMES)


def test_check_passes_and_runs_every_op(check):
    output, log = check
    assert "| CPU (simulated sm_" in output and "All results match" in output
    assert {event.op for event in log} == set(NAMES)


def test_every_kernel_is_reached(simulator, raw_ops, check):
    """Each precision has kernels of its own, since they are templates."""
    built = {
        name for path in simulator.modules[max(simulator.modules)] for name in kernels_in(path.read_text())
    }
    reached = {event.kernel for event in raw_ops[1] + check[1]}
    # CUB never launches EmptyKernel: it only asks which architecture that was compiled for.
    missed = sorted(
        name for name in events.demangled(built - reached).values() if name != "EmptyKernel<void>"
    )
    assert not missed, "\n".join(["Add a call to tests/support/raw_ops/corners.py for each of:", *missed])


def test_pooling_and_the_range_of_float16_pass(simulator, tmp_path):
    files = "tests/tf_spline/layers/test_pooling.py", "tests/tf_spline/ops/test_gaussian_float16.py"
    _, log = simulated(simulator, tmp_path / "log", *RAW_OPS[:-1], *files, "-k", "not portable")
    assert events.Counts.of(log).launches > 0


def test_the_superpixel_and_mri_workloads_stay_within_their_counts(simulator, tmp_path):
    workloads = "fit-superpixels", "mri-first"
    table, _ = simulated(simulator, tmp_path / "log", "-m", "benchmarks.counts", *workloads, sample=True)

    def row(workload):
        cells = re.search(rf"^\| {workload} \|(.*)\|$", table, re.MULTILINE)[1]
        return [int(cell.replace(",", "")) for cell in cells.split("|")]

    launches, memsets, waits, _ = row("fit-superpixels")
    assert 0 < launches + memsets <= 150 and waits <= 10
    assert 0 < row("mri-first")[-1] <= 700  # MB stored


def test_older_architectures_pass_the_corners(simulator, tmp_path):
    for architecture in sorted(simulator.modules)[:-1]:
        _, log = simulated(
            simulator, tmp_path / str(architecture), *RAW_OPS, "-k", "convolutions", architecture=architecture
        )
        assert events.Counts.of(log).launches > 0


def test_every_instruction_of_every_architecture_is_known(simulator):
    for path in (path for paths in simulator.modules.values() for path in paths):
        module = Module(simulator, path.read_text())
        for kernel in module.kernels():
            module.decode(kernel)


def test_an_injected_fault_fails_the_check(simulator, tmp_path):
    """The fault is in float64, so it would go unnoticed if the reference also ran the CUDA kernels."""

    def without_addends(path):
        if "gaussian" not in path.parts:
            return path
        faulty = tmp_path / path.name
        faulty.write_text(re.sub(r"fma\.rn\.f64(.*),[^,\n]*;", r"mul.f64\1;", path.read_text()))
        return faulty

    newest = max(simulator.modules)
    faulty = dataclasses.replace(
        simulator, modules={newest: list(map(without_addends, simulator.modules[newest]))}
    )
    command = [sys.executable, *CHECK]
    result = subprocess.run(
        command, env=launcher.environment(faulty), cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 1 and "do not match" in result.stderr
    mismatches = re.findall(r"^CPU \(.*\), (\w+).*, (\w+): .* is off by", result.stdout, re.MULTILINE)
    assert set(mismatches) == {("gaussian_basis", "float64"), ("structured_conv", "float64")}


def test_the_benchmark_counts_a_step(simulator, tmp_path):
    output, log = simulated(simulator, tmp_path / "log", "-m", "benchmarks.counts", "tiny-image", sample=True)
    launches, memsets, _, waits, _ = events.Counts.of(log)
    assert launches > 0 and f"| tiny-image | {launches} | {memsets} | {waits} | 0 |" in output


def test_each_spline_algorithm_passes(simulator, tmp_path):
    _, log = simulated(simulator, tmp_path / "log", *RAW_OPS[:-1], "tests/cc/test_spline_algorithms.py")
    assert events.Counts.of(log).launches > 0


def test_the_spline_workloads_stay_within_their_counts(simulator, tmp_path):
    def counts(workload):
        _, log = simulated(simulator, tmp_path / workload, "-m", "benchmarks.counts", workload, sample=True)
        return events.Counts.of(log)

    mesh = counts("mesh")
    assert mesh.launches + mesh.memsets <= 24 and mesh.waits == 1
    assert counts("citation").stored <= 45e6
