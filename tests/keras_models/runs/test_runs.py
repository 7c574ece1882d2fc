from pathlib import Path

import keras
import pytest

from keras_models.runs import Diverged, new_run, read_metrics
from tests.support.commands import read_run


def reserve(path):
    return new_run(path, task="test", seed=0)


def test_a_used_folder_or_a_file_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for path in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(FileExistsError, match="not an empty folder"), reserve(path):
            pass
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_folder_is_refused_while_another_run_trains(tmp_path):
    with reserve(tmp_path):
        for _ in range(2):
            with pytest.raises(FileExistsError, match="Another run"), reserve(tmp_path):
                pass


def test_what_a_killed_run_left_does_not_block_the_next(tmp_path):
    (tmp_path / ".unfinished").mkdir()
    (tmp_path / ".unfinished/lock").touch()
    with reserve(tmp_path) as folder:
        assert folder.path == tmp_path
    assert list(tmp_path.iterdir()) == []


def test_a_failure_while_saving_leaves_nothing(tmp_path, monkeypatch):
    def fail(*args, **kwargs):
        raise OSError("No space left on device")

    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    monkeypatch.setattr(keras.Model, "export", fail)
    with pytest.raises(OSError, match="No space"), reserve(tmp_path / "run") as folder:
        folder.save(model, {"history": {"loss": [1.0]}})
    assert list(tmp_path.iterdir()) == []


def start(folder):
    (folder.checkpoints({"data": "digest"}) / "1.npz").touch()


def test_a_run_that_was_stopped_while_it_moved_its_results_finishes(tmp_path, monkeypatch):
    def rename(source, target):
        if target.name == "saved_model":
            raise KeyboardInterrupt
        source.replace(target)

    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), reserve(tmp_path) as folder:
        patch.setattr(Path, "rename", rename)
        start(folder)
        folder.save(model, {"history": {"loss": [1.0]}})
    with pytest.raises(ValueError, match="Repeat its command"):
        read_metrics(tmp_path)
    with reserve(tmp_path) as folder:
        folder.save(model, {})
    assert read_run(tmp_path)["history"] == {"loss": [1.0]}


def test_a_diverged_run_is_not_kept(tmp_path):
    with pytest.raises(Diverged), reserve(tmp_path) as folder:
        start(folder)
        raise Diverged
    assert list(tmp_path.iterdir()) == []
