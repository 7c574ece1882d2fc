"""The task that CONTRIBUTING.md adds, and what every task gets from the interface."""

import re

import numpy as np
import pytest

from keras_models import recipes
from keras_models.recipes import correspondence
from tests.support.checks import ROOT
from tests.support.commands import evaluate, predict, read_run, run

TASKS = [name for name, recipe in recipes.all_recipes().items() if recipe.settings]


def write_signals(folder, rng, count):
    for name, frequency in (("fast", 0.9), ("slow", 0.1)):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            np.savetxt(folder / name / f"{number}.txt", np.sin(frequency * np.arange(64) + rng.uniform(0, 7)))
    return folder


def test_one_file_and_one_line_add_a_task(tmp_path, monkeypatch, rng, capsys):
    section = (ROOT / "CONTRIBUTING.md").read_text().partition("## Adding a task")[2]
    (tmp_path / "signals.py").write_text(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(recipes, "MODULES", [*recipes.MODULES, "signals"])

    data, new, out = (
        write_signals(tmp_path / "a", rng, 20),
        write_signals(tmp_path / "b", rng, 2),
        tmp_path / "run",
    )
    options = "--sigma", 1.5, "--learning-rate", 0.05, "--batch-size", 8, "--epochs", 10
    assert run("train", "signals", "--data", data, "--out", out, *options) == 0
    metrics = read_run(out)
    assert metrics["test_accuracy"] == 1 and re.search("Epoch 10/10: .*val_accuracy", capsys.readouterr().out)
    assert metrics["recipe"] == {
        "epochs": 10,
        "batch_size": 8,
        "learning_rate": 0.05,
        "seed": 0,
        "sigma": 1.5,
    }
    assert predict(out, new)["prediction"] == ["fast", "fast", "slow", "slow"]
    assert evaluate(out, "--data", new)["confusion_matrix"] == [[2, 0], [0, 2]]

    (new / "slow").rename(new / "other")
    assert run("evaluate", out, "--data", new) == 1
    assert "has the class other, but the run knows only fast, slow" in capsys.readouterr().err


@pytest.mark.parametrize("task", TASKS)
def test_every_task_has_the_common_options(task, capsys):
    with pytest.raises(SystemExit, match="0"):
        run("train", task, "--help")
    assert {"--out", "--epochs", "--seed", "--learning-rate", "--batch-size"} <= set(
        capsys.readouterr().out.split()
    )


def test_a_recipe_gives_defaults_that_options_override():
    paper = correspondence.Settings(recipe="paper", epochs=3)
    assert (paper.epochs, paper.learning_rate, paper.residual) == (3, 0.01, False)
    with pytest.raises(ValueError, match="--batch-size must be positive"):
        correspondence.Settings(batch_size=0)
