"""Normals, areas, samples and seams, against trimesh and closed forms."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from tf_spline.data import (
    estimate_normals,
    merge_vertices,
    orient_faces,
    sample_surface,
    vertex_areas,
    vertex_normals,
)

ROTATION = Rotation.random(random_state=0).as_matrix()
FAR = np.array([5e5, 5e6, 300])


@pytest.fixture(scope="module")
def torus():
    mesh = trimesh.creation.torus(1, 0.3, major_sections=24, minor_sections=12)
    noise = np.random.default_rng(0).normal(0, 0.01, mesh.vertices.shape)
    return trimesh.Trimesh(mesh.vertices + noise, mesh.faces, process=False)


def cosines(normals, expected):
    return np.sum(normals * expected, axis=1)


@pytest.mark.parametrize("offset", [0, FAR])
def test_normals_and_areas(torus, offset):
    vertices = torus.vertices + offset
    np.testing.assert_allclose(vertex_normals(vertices, torus.faces), torus.vertex_normals, atol=1e-6)
    expected = torus.faces_sparse @ torus.area_faces / 3
    np.testing.assert_allclose(vertex_areas(vertices, torus.faces), expected, rtol=1e-6)


def test_degenerate_faces_and_unused_vertices():
    vertices = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [2, 0, 1e-9], [7, 7, 7]])
    faces = [[0, 1, 2], [0, 1, 3], [2, 2, 1], [0, 0, 0]]
    normals = vertex_normals(vertices, faces)
    np.testing.assert_allclose(normals[[0, 1, 2, 4]], [[0, 0, 1]] * 3 + [[0, 0, 0]], atol=1e-6)
    np.testing.assert_allclose(vertex_areas(vertices, faces), np.array([1, 1, 1, 0, 0]) / 6, atol=1e-9)
    assert orient_faces(vertices, faces)[0].tolist() == faces[0]
    assert not vertex_normals(vertices, [[0, 1, 2], [0, 2, 1]]).any()
    assert not vertex_normals(vertices, []).any() and not vertex_areas(vertices, []).any()
    assert orient_faces(vertices, []).shape == (0, 3)


def test_orient_faces(torus):
    vertices = np.vstack([torus.vertices, torus.vertices + 5]) + FAR
    faces = np.vstack([torus.faces, torus.faces + len(torus.vertices), torus.faces[:100, [1, 2, 0]]])
    is_flipped = np.random.default_rng(0).random((len(faces), 1)) < 0.6
    assert orient_faces(vertices, np.where(is_flipped, faces[:, [0, 2, 1]], faces)).tolist() == faces.tolist()


def test_samples_are_uniform_by_area():
    vertices = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 3]])
    faces = np.array([[0, 1, 2], [1, 1, 2], [0, 1, 3]])
    points, chosen, barycentric = sample_surface(vertices + FAR, faces, 40_000, seed=0, return_faces=True)
    np.testing.assert_allclose(np.bincount(chosen) / 40_000, [0.25, 0, 0.75], atol=0.01)
    np.testing.assert_allclose((barycentric > 0.5).mean(axis=0), 0.25, atol=0.01)  # A corner's quarter.
    expected = np.einsum("nc,ncx->nx", barycentric, vertices[faces[chosen]])
    np.testing.assert_allclose(points - FAR, expected, atol=1e-8)
    np.testing.assert_array_equal(sample_surface(vertices + FAR, faces, 40_000, seed=0), points)
    with pytest.raises(ValueError, match="needs an area"):
        sample_surface(vertices, faces[1:2], 5)


@pytest.mark.parametrize("noise", [0, 1e-7])
def test_merge_vertices(torus, noise):
    corners = torus.triangles.reshape(-1, 3)
    corners = corners + np.random.default_rng(0).uniform(-noise, noise, corners.shape)
    vertices, faces, index = merge_vertices(corners, np.arange(len(corners)).reshape(-1, 3), 10 * noise)
    assert len(vertices) == len(torus.vertices)
    np.testing.assert_allclose(vertices[index], corners, rtol=0, atol=2 * noise)
    np.testing.assert_array_equal(faces.ravel(), index)
    np.testing.assert_equal(merge_vertices(vertices, faces), (vertices, faces, np.arange(len(vertices))))


@pytest.mark.parametrize(
    "mesh",
    [
        trimesh.creation.torus(1, 0.3),
        trimesh.creation.box([1, 1, 0.15]),
        trimesh.creation.icosphere(2) + trimesh.creation.icosphere(2).apply_translation([5, 0, 0]),
    ],
    ids=["torus", "slab", "two spheres"],
)
def test_estimated_normals_point_outward(mesh):
    points, chosen = trimesh.sample.sample_surface(mesh, 2000, seed=0)
    normals = estimate_normals(points, 16)
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, atol=1e-6)
    agreement = cosines(normals, mesh.face_normals[chosen])
    assert (agreement > 0).mean() > 0.99 and np.median(agreement) > 0.98


@pytest.mark.parametrize("name", ["torus", "grid", "triangle"])
def test_estimated_normals_follow_rotations(name):
    points = {
        "torus": trimesh.creation.torus(1, 0.3).vertices,  # Regular, so neighbours tie.
        "grid": np.indices((9, 7, 1)).reshape(3, -1).T,
        "triangle": np.eye(3),
    }[name]
    normals = estimate_normals(points, 8)
    moved = np.vstack([points, points[:2]]) @ ROTATION.T * 40 + FAR
    np.testing.assert_allclose(
        estimate_normals(moved, 8), np.vstack([normals, normals[:2]]) @ ROTATION.T, atol=1e-4
    )


def test_clouds_without_a_surface():
    assert estimate_normals(np.zeros((0, 3)), 4).shape == (0, 3)
    assert not estimate_normals(np.ones((9, 3)), 4).any()
    line = np.arange(20)[:, None] * [1, 2, 3]
    np.testing.assert_allclose(estimate_normals(line, 4) @ [1, 2, 3], 0, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vertex_normals(np.eye(2), []), r"shape \[N, 3\]"),
        (lambda: vertex_areas(np.eye(3), [[0, 1, 3]]), r"must be in \[0, 3\)"),
        (lambda: estimate_normals(np.full((3, 3), np.nan)), "must be finite"),
        (lambda: estimate_normals(np.eye(3), 1), "k"),
        (lambda: merge_vertices(np.eye(3), [], -1), "tolerance"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_open_wavy_surface_has_one_side():
    x, y = np.random.default_rng(0).uniform(0, 12, (2, 3000))
    normals = estimate_normals(np.stack([x, y, np.sin(x) * np.cos(y)], axis=1))
    assert abs(np.sign(normals[:, 2]).sum()) == 3000
