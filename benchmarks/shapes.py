"""Accuracy of the recipes on shapes, with default settings, on test shapes that are rotated or remeshed.

    python -m benchmarks.shapes {shrec11,shrec11-clouds,human-parts,crane} DATA OUT

DATA is the unpacked data set. OUT receives the changed files and the run; a finished run is reused.
`crane` needs gpytoolbox, which remeshes the test poses.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import tf_spline
from keras_models import cli, runs
from keras_models.prediction import Predictor
from tf_spline.io import read_shape, write_ply

Mesh = tuple[np.ndarray, np.ndarray]

_CLOUD_POINTS = 1024
_SCORED_VERTICES = 2000  # Drawn from each remeshed pose.
_NO_FACES = np.zeros((0, 3), int)


def shrec11(data: Path, out: Path, as_clouds: bool = False) -> None:
    rng = np.random.default_rng(0)
    for file in sorted(data.glob("*/*/*.obj")):
        vertices, faces = tf_spline.io.read_mesh(file)
        if as_clouds:
            vertices, faces = tf_spline.data.sample_surface(vertices, faces, _CLOUD_POINTS, rng), _NO_FACES
        if file.parent.name == "test":
            vertices = _moved(vertices, rng)
        _write(out / "data" / file.relative_to(data).with_suffix(".ply"), vertices, faces)
    _train(out, "shapes", "--data", out / "data")


def human_parts(data: Path, out: Path) -> None:
    run, rng = _train(out, "segmentation", "--data", data), np.random.default_rng(0)
    for file in sorted(data.glob("test/*.ply")):
        vertices, faces = tf_spline.io.read_mesh(file)
        _write(out / "rotated" / file.name, _moved(vertices, rng), faces)
        shutil.copy(file.with_suffix(".txt"), out / "rotated")
    _command("evaluate", run, "--data", out / "rotated")


def crane(data: Path, out: Path) -> None:
    """The true match of a new vertex is the nearest vertex of the pose that was remeshed."""
    predictor = Predictor(_train(out, "correspondence", "--recipe", "robust", "--data", data))
    reference, rng = read_shape(data / predictor.metrics["reference_file"]), np.random.default_rng(0)
    for variant, remesh in _remeshings(rng).items():
        predicted, true = [], []
        for name in predictor.metrics["test_files"]:
            pose = read_shape(data / name)
            vertices, faces = remesh(pose.vertices, pose.faces)
            _write(out / variant / name, _moved(vertices, rng), faces)
            scored = rng.choice(len(vertices), _SCORED_VERTICES)
            predicted.append(np.array(predictor(out / variant / name)[0])[scored])
            true.append(KDTree(pose.vertices).query(vertices[scored])[1])
        errors = tf_spline.metrics.geodesic_errors(reference.vertices, reference.faces, predicted, true)
        print(
            f"{variant}, {len(vertices):,} vertices: mean geodesic error {errors.mean():.4f}, "
            f"median {np.median(errors):.4f}, worst pose {errors.mean(axis=1).max():.4f}",
            flush=True,
        )


def _remeshings(rng: np.random.Generator) -> dict[str, Callable[[np.ndarray, np.ndarray], Mesh]]:
    import gpytoolbox

    def with_holes(vertices: np.ndarray, faces: np.ndarray) -> Mesh:
        """Cuts ten holes, each of a radius of 3% of the body's height."""
        distances = KDTree(rng.choice(vertices, 10)).query(vertices)[0]
        kept = faces[(distances[faces] > 0.03 * np.ptp(vertices, axis=0).max()).all(axis=1)]
        return gpytoolbox.remove_unreferenced(vertices, kept)

    def cloud(count: int) -> Callable[[np.ndarray, np.ndarray], Mesh]:
        return lambda *mesh: (tf_spline.data.sample_surface(mesh[0], mesh[1], count, rng), _NO_FACES)

    return {
        "decimated": lambda *mesh: gpytoolbox.decimate(*mesh, face_ratio=0.5, method="qslim")[:2],
        "subdivided": lambda *mesh: gpytoolbox.subdivide(*mesh, method="loop"),
        "isotropic": lambda *mesh: gpytoolbox.remesh_botsch(*mesh, i=3),
        "holes": with_holes,
        "cloud": cloud(5000),
        "sparse-cloud": cloud(_CLOUD_POINTS),
    }


def _moved(vertices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Randomly rotated, shifted, and scaled by 0.01 to 100."""
    rotated = Rotation.from_quat(rng.normal(size=4)).apply(vertices)
    return (rotated + rng.normal(size=3)) * 10 ** rng.uniform(-2, 2)


def _write(file: Path, vertices: np.ndarray, faces: np.ndarray) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    write_ply(file, vertices, faces)


def _train(out: Path, *arguments: object) -> Path:
    if not runs.is_complete(out / "run"):
        _command("train", *arguments, "--out", out / "run")
    return out / "run"


def _command(*arguments: object) -> None:
    if status := cli.main(list(map(str, arguments))):
        raise SystemExit(status)


def main() -> None:
    benchmarks: dict[str, Callable[[Path, Path], None]] = {
        "shrec11": shrec11,
        "shrec11-clouds": lambda data, out: shrec11(data, out, as_clouds=True),
        "human-parts": human_parts,
        "crane": crane,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=benchmarks)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    benchmarks[given.name](given.data, given.out)


if __name__ == "__main__":
    main()
