import io

import numpy as np
import pytest

from tests.support.graph_samples import bumpy_sheet
from tf_spline import Graph, plot
from tf_spline.data import grid_graph
from tf_spline.io import label_colors
from tf_spline.layers import GraclusPool, SplineConv, VoxelPool

pytest.importorskip("matplotlib")


def built(kernel_size):
    layer = SplineConv(3, kernel_size)
    layer.build([(None, 2), (None, 2), (None, len(kernel_size))])
    return layer


def test_kernels_pass_through_their_control_points():
    line, sheet = built([5]), built([3, 5])
    curve = plot.spline_kernels(line, channel=1).axes[2].lines[-1].get_ydata()
    np.testing.assert_allclose(curve[::16], line.kernel.numpy()[:, 1, 2], atol=1e-6)
    picture = plot.spline_kernels(sheet, count=2).axes[-1].images[0].get_array()
    np.testing.assert_allclose(picture[::32, ::16], sheet.kernel.numpy()[:, 0, 1].reshape(5, 3).T, atol=1e-6)


def test_a_3d_kernel_is_drawn_as_slices():
    layer = built([3, 2, 5])
    picture = plot.spline_kernels(layer).axes[1].images[0].get_array()
    control_points = layer.kernel.numpy()[:, 0, 1].reshape(5, 2, 3)
    for number, expected in enumerate(control_points):
        np.testing.assert_allclose(picture[::32, [70 * number, 70 * number + 64]], expected.T, atol=1e-6)


@pytest.mark.parametrize("kind", ["vertices", "faces", "cloud"])
def test_labels_are_drawn_where_they_are(kind):
    vertices, faces = np.array([[0, 0, 0], [3, 0, 0], [0, 3, 0], [3, 3, 0]]), [[0, 1, 2], [1, 3, 2]]
    labels = [1, -1] if kind == "faces" else [1, 1, 1, -1]
    figure = plot.shape_labels(vertices + 1e7, None if kind == "cloud" else faces, labels, ["a", "_$b^$"])
    figure.savefig(io.BytesIO(), dpi=20)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["unlabelled", r"_\$b^\$"]
    [drawn] = figure.axes[0].collections
    places = (
        drawn.get_offsets() if kind == "cloud" else [path.vertices.mean(axis=0) for path in drawn.get_paths()]
    )
    colours = drawn.get_facecolor()[np.argsort(np.sum(places, axis=1)), :3]
    expected = label_colors([1] * (len(colours) - 1) + [-1])
    np.testing.assert_allclose(colours / colours[:, :1], expected / expected[:, :1])  # Whatever the shading.


def test_a_cluster_has_the_colour_of_its_coarse_node():
    figure = plot.pooling(grid_graph((2, 4)), VoxelPool(2))
    before, after = (axes.collections[-1] for axes in figure.axes)
    assert after.get_offsets().tolist() == [[0.5, 0.5], [0.5, 2.5]]
    assert before.get_array().tolist() == after.get_array()[[0, 0, 1, 1] * 2].tolist()
    plot.pooling(Graph([], positions=np.ones((1, 3))), GraclusPool()).savefig(io.BytesIO())


def test_curves_show_their_values():
    training, validation = plot.curves({"loss": [3, 2], "val_loss": [4, 5]}).axes[0].lines
    assert training.get_xydata().tolist() == [[1, 3], [2, 2]] and list(validation.get_ydata()) == [4, 5]
    [line] = plot.geodesic_curve([0, 0.3, 0.7, np.inf], max_radius=1).axes[0].lines
    assert line.get_ydata()[::100].tolist() == [25, 50, 75]


@pytest.mark.parametrize("error", [1e-6, np.inf])
def test_only_the_triangles_around_a_wrong_vertex_are_coloured(error):
    errors = np.where(np.arange(25) == 12, error, 0)
    for axes in plot.mesh_errors(*bumpy_sheet(5), errors).axes[:2]:
        colours = axes.collections[0].get_facecolor()[:, :3]
        assert len(colours) == 32 and np.count_nonzero(np.ptp(colours, axis=1)) == 6


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: plot.spline_kernels(SplineConv(3, 2)), "built SplineConv"),
        (lambda: plot.spline_kernels(built([2, 2, 2, 2])), "up to 3 dimensions.* has 4"),
        (lambda: plot.spline_kernels(built([2]), channel=2), "2 inputs, got 2"),
        (lambda: plot.pooling(grid_graph((3,)), VoxelPool(2)), "at least 2 axes"),
        (lambda: plot.shape_labels(*bumpy_sheet(3), [0]), "9 vertices or 8 faces"),
        (lambda: plot.shape_labels(*bumpy_sheet(3), [2] * 8, classes="ab"), "name for label 2"),
        (lambda: plot.mesh_errors(*bumpy_sheet(3), [0]), r"\(9, 3\) and \(1,\)"),
    ],
)
def test_bad_arguments_are_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
