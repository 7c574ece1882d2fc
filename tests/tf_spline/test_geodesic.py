import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import floyd_warshall
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from tests.support.graph_samples import bumpy_sheet
from tf_spline.data import shortest_paths
from tf_spline.metrics import geodesic_curve, geodesic_errors


def test_a_folded_sheet_has_the_distances_of_the_flat_one(rng, monkeypatch):
    monkeypatch.setattr(shortest_paths, "_DISTANCES_AT_ONCE", 7 * 81)
    flat, (_, faces) = np.indices((9, 9)).reshape(2, -1).T, bumpy_sheet(9)
    zigzag = np.stack([flat[:, 0] * 0.6, flat[:, 1], flat[:, 0] % 2 * 0.8], axis=1)
    predicted = rng.integers(81, size=(20, 81))
    errors = geodesic_errors(zigzag * 1000, faces, predicted)
    straight = np.linalg.norm(flat[predicted] - flat, axis=2) / 8
    assert (errors >= straight - 1e-12).all() and (errors <= 1.0824 * straight).all()
    # Along the triangles' sides alone, the path between these corners would have length 2.
    assert geodesic_errors(zigzag, faces, [80, 72], true=[0, 8]) == pytest.approx([2**0.5] * 2)


def test_a_sphere_has_about_the_lengths_of_its_arcs(rng):
    z, turn = np.linspace(-1, 1, 1002)[1:-1], np.arange(1000) * np.pi * (3 - 5**0.5)
    points = np.stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z], axis=1)
    predicted, true = rng.permutation(1000)[:200].reshape(2, 100)
    arcs = np.arccos(np.sum(points[predicted] * points[true], axis=1)) / np.sqrt(4 * np.pi)
    ratios = geodesic_errors(points, ConvexHull(points).simplices, predicted, true) / arcs
    assert ratios.min() > 0.995 and ratios.mean() < 1.03 and ratios.max() < 1.08


def test_paths_leave_the_surface_neither_at_a_notch_nor_between_parts():
    vertices = [[0, 0, 0], [1, 0, 0], [2, 1, 0], [2, -1, 0], [9, 9, 9], [0, 0, 0]]
    faces = [[0, 1, 2], [1, 0, 3], [0, 5, 5]]
    errors = geodesic_errors(vertices, faces, predicted=[3, 4, 5], true=[2, 0, 0])
    assert errors.tolist() == pytest.approx([2 * 2**0.5, np.inf, 0])
    assert geodesic_curve(errors, [0, 2, 3, 1e9]).tolist() == pytest.approx([1 / 3, 1 / 3, 2 / 3, 2 / 3])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"predicted": [0, 3]}, r"predicted\[1\] = \[3\]"),
        ({"predicted": [0.5]}, "must hold integers"),
        ({"true": [-1]}, r"true\[0\] = \[-1\]"),
        ({"faces": []}, "needs an area"),
        ({"vertices": np.eye(3)[:, :2]}, r"\[N, 3\]"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        geodesic_errors(**{"vertices": np.eye(3), "faces": [[0, 1, 2]], "predicted": [1]} | change)


def test_bounded_searches_agree_with_all_pairs(rng):
    points = rng.random((400, 2))
    distances = cdist(points, points)
    graph = csr_array(np.where(distances < 0.07, distances, 0))  # Several components, and long detours.
    starts, ends = rng.integers(400, size=(2, 3000))
    expected = floyd_warshall(graph)[starts, ends]
    assert 0.1 < np.isinf(expected).mean() < 0.9
    np.testing.assert_allclose(shortest_paths.path_lengths(graph, points, starts, ends), expected, rtol=1e-12)
