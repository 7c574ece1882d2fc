import numpy as np
import pytest
import tensorflow as tf

from tf_spline.data import event_graph, grid_graph, knn_edges, radius_edges, superpixel_graphs


def all_pairs(points, k=None, radius=np.inf, scale=1, time_axis=None):
    """The edges, by brute force."""
    edges = []
    for target, point in enumerate(points):
        distances = np.linalg.norm((points - point) * scale, axis=1)
        allowed = (distances <= radius) & (np.arange(len(points)) != target)
        if time_axis is not None:
            allowed &= points[:, time_axis] < point[time_axis]
        order = np.argsort(distances, kind="stable")
        edges += [[source, target] for source in sorted(order[allowed[order]][:k])]
    return edges


@pytest.mark.parametrize("count", [0, 1, 5, 600])
@pytest.mark.parametrize("time_axis", [None, 0, -1])
@pytest.mark.parametrize("scale", [1, (1, 2, 1e-4)])
def test_neighbours_are_those_of_a_brute_force_search(rng, count, time_axis, scale):
    points = rng.random((count, 3))
    points[:, 0] = np.maximum(points[:, 0], 0.6).round(1)  # Most points share their time.
    options = {"scale": scale, "time_axis": time_axis}
    assert knn_edges(points, 6, **options).tolist() == all_pairs(points, 6, **options)
    for cap in (None, 1, 10**9):
        assert radius_edges(points, 0.15, cap, **options).tolist() == all_pairs(points, cap, 0.15, **options)


def test_the_builders_return_arrays_while_a_function_is_traced(form):
    constant = tf.function(lambda: tf.constant(knn_edges([[0], [1], [3]], 1).tolist()), jit_compile=True)
    assert constant().numpy().tolist() == [[1, 0], [0, 1], [1, 2]]


def test_coincident_points_are_not_their_own_neighbours_and_the_radius_is_included():
    sources, targets = knn_edges(np.zeros((30, 2)), 3).T
    assert (sources != targets).all() and (np.bincount(targets) == 3).all()
    for cap in (None, 4):
        assert radius_edges([[0, 0], [3, 4]], 5, cap).tolist() == [[1, 0], [0, 1]]
        assert radius_edges([[0, 0], [3, 4]], 5, cap, time_axis=1).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    "start", [np.int64(1_700_000_000_000_000_001), np.int64(-(2**62)), np.uint64(2**63 + 1)]
)
def test_huge_timestamps_and_long_streams_keep_their_precision(start):
    events = np.array([[5, 0], [6, 3], [5, 10**13], [4, 10**13 + 1]]).astype(start.dtype)
    events[:, 1] += start
    graph = event_graph(events, radius=4, label=1)
    assert graph.edges.tolist() == [[0, 1], [2, 3]]
    assert graph.pseudo.tolist() == [[0.375, 0.125], [0.625, 0.375]]
    assert graph.positions[:2].tolist() == [[5, 0], [6, 3]]


@pytest.mark.parametrize(("shape", "radius"), [((4, 6), 2), ((2, 3, 4), 1), ((3,), 10**9), ((1, 1), 1)])
def test_a_grid_joins_the_pixels_in_a_square(shape, radius):
    graph, pixels = grid_graph(shape, radius), np.array(list(np.ndindex(shape)))
    distances = np.abs(pixels[:, None] - pixels).max(axis=2)
    np.testing.assert_array_equal(graph.positions, pixels)
    np.testing.assert_array_equal(graph.edges[:, ::-1], np.argwhere((distances > 0) & (distances <= radius)))


def test_superpixels_are_the_patches_of_a_patchwork(rng):
    pytest.importorskip("skimage")
    colours = rng.integers(0, 256, (2, 3, 3, 3), np.uint8)
    graphs = superpixel_graphs(colours.repeat(5, 1).repeat(5, 2), [4, 2], segments=9, neighbors=8, workers=1)
    for graph, patches, label in zip(graphs, colours, [4, 2], strict=True):
        np.testing.assert_allclose(graph.x, patches.reshape(9, 3) / 255, atol=1e-6)
        np.testing.assert_allclose(graph.positions, 5 * np.array(list(np.ndindex(3, 3))) + 2)
        assert graph.num_edges == 72 and graph.label == label


def test_superpixels_are_the_same_in_parallel_and_from_the_cache(rng, tmp_path, monkeypatch):
    pytest.importorskip("skimage")
    images = np.sort(rng.random((5, 40, 40)), axis=1)
    options = {"segments": 400, "compactness": 2.0}  # More nodes than a byte can number.

    def contents(**more):
        graphs = superpixel_graphs(images, **options | more)
        return [{name: array.tolist() for name, array in graph.arrays().items()} for graph in graphs]

    expected = contents(workers=1)
    assert contents(workers=2, cache=tmp_path) == expected
    [file] = tmp_path.iterdir()
    assert contents(workers=1, cache=tmp_path, neighbors=3) != expected
    monkeypatch.setattr("skimage.segmentation.slic", lambda *_, **__: 1 / 0)
    assert contents(workers=1, cache=tmp_path) == expected
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(ValueError, match=f"{file.name} are damaged"):
        contents(cache=tmp_path)
    images[4, 0, 0] += 0.1
    with pytest.raises(ZeroDivisionError):
        contents(workers=1, cache=tmp_path)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: knn_edges([0, 1], 1), r"\[N, P\]"),
        (lambda: knn_edges([[0], [np.nan]], 1), r"points\[1, 0\] = nan"),
        (lambda: knn_edges([[0]], 0), "k must be"),
        (lambda: knn_edges([[0]], 1, scale=[1, 2]), "one value or 1 values"),
        (lambda: knn_edges([[0]], 1, scale=0), "Received: 0"),
        (lambda: knn_edges([[0]], 1, time_axis=1), "1 axes"),
        (lambda: radius_edges([[0]], np.nan), "Received: nan"),
        (lambda: grid_graph(5), "Received: 5"),
        (lambda: superpixel_graphs(np.ones((8, 8))), r"\[B, H, W\]"),
        (lambda: superpixel_graphs(np.ones((2, 8, 8)), [1]), "each of the 2 images"),
    ],
)
def test_bad_arguments_are_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_events_keep_their_place_on_the_sensor():
    events = np.array([[100, 80, 0], [101, 80, 10], [101, 81, 20]]) + np.array([0, 0, 2**60])
    graph = event_graph(events, 30, scale=[2, 1, 0.5])
    assert graph.positions.tolist() == [[200, 80, 0], [202, 80, 5], [202, 81, 10]]


@pytest.mark.parametrize("time_axis", [None, 0])
@pytest.mark.parametrize("square", [2, 3, 5, 6, 11, 13])
def test_max_neighbors_keeps_the_edges_at_the_radius(square, time_axis):
    lattice = np.indices((6, 6, 6)).reshape(3, -1).T
    offsets = lattice[None] - lattice[:, None]
    is_source = offsets[..., 0] < 0 if time_axis == 0 else offsets.any(axis=2)
    expected = np.argwhere(is_source & (np.square(offsets).sum(axis=2) <= square))[:, ::-1]
    for cap in (None, 215):
        np.testing.assert_array_equal(radius_edges(lattice, square**0.5, cap, 1, time_axis), expected)
