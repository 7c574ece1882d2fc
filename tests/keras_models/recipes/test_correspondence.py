import numpy as np
import pytest

from keras_models.recipes import correspondence
from keras_models.recipes.correspondence.training import has_plateaued
from keras_models.recipes.trainer import Trainer
from tests.support.graph_samples import bumpy_sheet, write_obj


def with_seams(vertices, faces):
    """Gives every third face its own copies of its corners."""
    faces, cut = faces.copy(), faces[::3].ravel()
    faces[::3] = len(vertices) + np.arange(len(cut)).reshape(-1, 3)
    return np.concatenate([vertices, vertices[cut]]), faces


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0.1, 0.2, 0.3, 0.4], False),
        ([0.5, 0.4], False),
        ([0.5, 0.4, 0.52], True),
        ([0.99, 0.98, 0.992], False),
        ([1, 1, 1], True),
        ([*np.linspace(0, 0.5, 17), 0.4, 0.4, 0.4], False),
        ([*np.linspace(0, 0.5, 15), *[0.4] * 5], True),
    ],
)
def test_a_plateau_must_last_a_quarter_of_the_training(scores, expected):
    assert has_plateaued(scores, patience=2) == expected


def test_the_default_stops_at_a_plateau_despite_seams_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr("keras_models.recipes.correspondence.training._PATIENCE_STEPS", 0)
    for pose in range(10):
        write_obj(tmp_path / f"sheets/{pose}.obj", *with_seams(*bumpy_sheet(4, pose)))
    settings = correspondence.Settings(data=tmp_path / "sheets")
    data = correspondence.load(settings)
    assert data["0.obj"].graph.num_nodes == 16 < len(data["0.obj"].vertices)

    _, metrics = correspondence.train(data, settings, Trainer(folder=tmp_path))
    constant, total = (len(metrics["history"][name]) for name in ("val_accuracy", "loss"))
    assert 5 < constant < 50 and total == np.ceil(1.5 * constant) == metrics["recipe"]["epochs"]
    assert metrics["test_accuracy"] > 0.9 and metrics["geodesic_curve"]["shares"][0] > 0.9
    assert correspondence.train(data, settings, Trainer(folder=tmp_path)).metrics == metrics
