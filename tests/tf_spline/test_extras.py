"""The package without its optional libraries."""

import sys

import nibabel
import numpy as np
import pytest

from tests.support import event_samples
from tests.support.checks import run_python
from tf_spline import data, io, metrics, plot

OPTIONAL = {"scipy", "skimage", "joblib", "matplotlib", "SimpleITK", "nilearn", "sklearn", "PIL"}
OPTIONAL |= {"trimesh", "pygltflib", "vtkmodules", "pypcd4", "laspy", "aedat", "hdf5plugin"}
MESH_FILES = ["a.stl", "a.glb", "a.vtp", "a.pcd", "a.las"]
POINTS, FACES = np.eye(3), [[0, 1, 2]]


def test_the_package_imports_without_them():
    script = f"import sys; sys.modules.update(dict.fromkeys({OPTIONAL})); import tf_spline, keras_models.cli"
    assert run_python("-c", f"{script}; print(tf_spline.layers.SplineConv.__name__)") == "SplineConv\n"


@pytest.mark.parametrize(
    ("extra", "use"),
    [
        ("graphs", lambda _: data.superpixel_graphs(np.ones((1, 8, 8)))),
        ("graphs", lambda _: metrics.geodesic_errors(POINTS, FACES, [0], [1])),
        ("plot", lambda _: plot.mesh_errors(POINTS, FACES, np.zeros(3))),
        *[("mesh", lambda folder, name=name: io.read_mesh(folder / name)) for name in MESH_FILES],
        ("events", lambda _: io.read_events(event_samples.FOLDER / "dv_lz4.aedat4")),
        ("mri", lambda folder: io.read_volume(folder / "scan.img")),
    ],
)
def test_a_missing_one_names_its_extra(extra, use, tmp_path, monkeypatch):
    nibabel.Spm99AnalyzeImage(np.ones((2, 2, 2), np.int16), np.eye(4)).to_filename(tmp_path / "scan.img")
    for name in MESH_FILES:
        (tmp_path / name).write_text("data")
    for name in OPTIONAL | {name for name in sys.modules if name.partition(".")[0] in OPTIONAL}:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match=rf'pip install "tf-spline\[{extra}\]"'):
        use(tmp_path)
