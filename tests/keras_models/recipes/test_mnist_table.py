import json

import pytest

from keras_models import cli
from keras_models.recipes.mnist import plan, report
from keras_models.runs import read_metrics
from tests.support.checks import ROOT
from tests.support.image_samples import stripes, write_mnist


def write_run(folder, accuracy):
    folder.mkdir(parents=True)
    (folder / "metrics.json").write_text(json.dumps({"test_accuracy": accuracy}))


def test_the_schedules():
    paper, short = plan.trials("paper"), plan.trials("short")
    assert len(set(paper)) == 2 * 8 * 3 and all(
        trial.epochs == plan.paper_epochs(trial.size) for trial in paper
    )
    assert {trial for trial in paper if trial.model == "rfnn" and trial.size <= 1000} == set(short) & set(
        paper
    )
    assert {trial.size for trial in short if trial.model == "rfnn"} == set(plan.SIZES)
    assert {trial.size for trial in short if trial.model == "cnn"} == {300, 1000}
    assert [plan.paper_epochs(size) for size in (1, 300, 900, 5000, 10**6)] == [1000, 1000, 300, 150, 100]


def test_the_report_holds_every_run(tmp_path):
    pytest.importorskip("matplotlib")
    trials = [plan.Trial("rfnn", 300, 1000, seed) for seed in range(3)] + [plan.Trial("cnn", 1000, 7, 0)]
    for trial, accuracy in zip(trials, (0.95, 0.96, 0.97, 0.9), strict=True):
        write_run(tmp_path / trial.name, accuracy)
    cells = report.read_cells(trials, tmp_path)
    assert report.markdown(cells).splitlines()[2:] == [
        "| RFNN | 300 | 1,000 (1,000) | 96.32 ± 0.43 | 96.00 ± 1.00 | -0.32 | 95.00, 96.00, 97.00 |",
        "| CNN-B | 1,000 | 7 (300) | 96.31 | 90.00 | -6.31 | 90.00 |",
    ]
    lines = {
        line.get_label(): line.get_xydata().tolist() for line in report.accuracy_figure(cells).axes[0].lines
    }
    assert lines["RFNN, ours"] == [[300, 96]] and lines["CNN-B, ours, fewer epochs"] == [[1000, 90]]


def test_the_command_trains_only_what_is_missing(tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(ROOT)
    data, out = write_mnist(tmp_path / "idx", stripes(300), stripes(10, seed=1)), tmp_path / "table"
    write_run(out / "runs/cnn-300-epochs1-seed0", 0.1234)
    (out / "runs/rfnn-300-epochs1-seed0/.unfinished").mkdir(parents=True)  # What a killed run leaves.
    assert (
        cli.main(["mnist-table", f"--data={data}", f"--out={out}", "--sizes=300", "--runs=1", "--epochs=1"])
        == 0
    )
    metrics = read_metrics(out / "runs/rfnn-300-epochs1-seed0")
    assert metrics["recipe"]["train_size"] == 300 and len(metrics["history"]["loss"]) == 1
    table = (out / "table.md").read_text(encoding="utf-8")
    assert "| 12.34 |" in table and f"| {100 * metrics['test_accuracy']:.2f} |" in table
    assert (out / "accuracy.png").read_bytes().startswith(b"\x89PNG")

    other = write_mnist(tmp_path / "other", stripes(300, seed=2), stripes(10, seed=1))
    assert cli.main(["mnist-table", f"--data={other}", f"--out={out}", "--sizes=300", "--epochs=1"]) == 1
    assert "are of other data" in capsys.readouterr().err


def test_a_failed_run_stops_the_table_with_its_cause(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    data = write_mnist(tmp_path / "idx", stripes(6), stripes(2))
    assert cli.main(["mnist-table", f"--data={data}", f"--out={tmp_path}", "--jobs=1"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "training size must be from 1 to 6" in line and not (tmp_path / "table.md").exists()
