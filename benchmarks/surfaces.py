"""Times the mesh readers, the surface functions and the geodesic errors. It needs the `mesh` extra."""

import argparse
import functools
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from tf_spline import data, io, metrics

Case = tuple[str, Callable[[], Any]]
_EXPORTS: dict[str, dict[str, Any]] = {
    "binary.ply": {},
    "text.ply": {"encoding": "ascii"},
    "text.obj": {},
    "text.off": {},
    "binary.stl": {},
    "binary.glb": {},
}


def reading_cases(mesh: trimesh.Trimesh, folder: Path) -> Iterator[Case]:
    for name, options in _EXPORTS.items():
        mesh.export(folder / name, **options)
        yield f"read_mesh, {name}", functools.partial(io.read_mesh, folder / name)
        merges = name.endswith("stl")
        yield f"trimesh.load, {name}", functools.partial(trimesh.load, folder / name, process=merges)
    np.savetxt(folder / "text.xyz", mesh.vertices, "%.8f")
    yield "read_mesh, text.xyz", functools.partial(io.read_mesh, folder / "text.xyz")


def surface_cases(vertices: np.ndarray, faces: np.ndarray) -> Iterator[Case]:
    for function in (data.vertex_normals, data.vertex_areas, data.orient_faces, data.merge_vertices):
        yield function.__name__, functools.partial(function, vertices, faces)
    yield "estimate_normals", functools.partial(data.estimate_normals, vertices)

    random, count = np.random.default_rng(0), len(vertices)
    neighbors = np.empty(count, int)
    neighbors[faces[:, :2]] = faces[:, 1:]
    for name, share, wrong in (
        ("a tenth slightly", 0.1, neighbors),
        ("1% far", 0.01, random.permutation(count)),
    ):
        predicted = np.where(random.random(count) < share, wrong, np.arange(count))
        yield (
            f"geodesic_errors, {name} off",
            functools.partial(metrics.geodesic_errors, vertices, faces, predicted),
        )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.surfaces", description=__doc__)
    parser.add_argument("--vertices", type=int, default=25_000, help="of the torus (default: %(default)s)")
    parser.add_argument(
        "--repeats", type=int, default=3, help="the lowest time counts (default: %(default)s)"
    )
    args = parser.parse_args()
    rings = round((args.vertices / 2.5) ** 0.5)
    mesh = trimesh.creation.torus(1, 0.4, major_sections=args.vertices // rings, minor_sections=rings)
    print(f"{len(mesh.vertices):,} vertices, {len(mesh.faces):,} triangles\n")
    print("| Work | CPU milliseconds |\n| --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for name, work in (*reading_cases(mesh, Path(folder)), *surface_cases(mesh.vertices, mesh.faces)):
            seconds = min(timeit.repeat(work, timer=time.process_time, repeat=args.repeats, number=1))
            print(f"| {name} | {1e3 * seconds:.1f} |")


if __name__ == "__main__":
    main()
