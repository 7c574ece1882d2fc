import io
import sys

import keras
import numpy as np
import pytest

from tf_spline import layers, plot

pytest.importorskip("matplotlib")


def built(rank, filters=3, sigma=1, order=2, **options):
    layer = getattr(layers, f"StructuredConv{rank}D")(filters, sigma, order, **options)
    layer.build((None, *[16] * rank, 2))
    return layer


def scaled(values):
    return values / np.abs(values).max()


def test_the_basis_shows_each_term_under_its_name():
    layer = layers.GaussianBasis2D([1, 2], order=1, smooth_every_scale=False)
    figure = plot.basis(layer)
    assert [axes.get_title() for axes in figure.axes] == [
        "$G$",
        "$G_{y}$",
        "$G_{x}$",
        "",
        "$G_{y}$",
        "$G_{x}$",
    ]
    for term, axes in enumerate(axes for axes in figure.axes if axes.images):
        np.testing.assert_allclose(axes.images[0].get_array(), scaled(layer.basis_filters()[..., term]))
    figure.savefig(io.BytesIO())


def test_no_term_of_a_volume_is_drawn_blank():
    figure = plot.basis(layers.GaussianBasis3D(1, order=3, spacing=(1, 0.5, 0.5)))
    assert len(figure.axes) == 20
    for axes in figure.axes:
        assert [np.abs(image.get_array()).max() for image in axes.images] == [1, 1, 1]


def test_filters_are_those_of_the_chosen_channel():
    line, image = built(1), built(2, filters=7)
    curves = [axes.lines[-1].get_ydata() for axes in plot.filters(line, channel=1).axes]
    np.testing.assert_allclose(curves, [scaled(each) for each in line.dense_kernel()[:, 1].T])
    figure = plot.filters(image, channel=1, count=5)
    assert [axes.get_title() for axes in figure.axes] == list("01234")
    np.testing.assert_allclose(figure.axes[4].images[0].get_array(), scaled(image.dense_kernel()[..., 1, 4]))


def test_a_filter_of_zeros_is_drawn_as_zeros():
    [axes] = plot.filters(built(2, filters=1, kernel_initializer="zeros")).axes
    assert (axes.images[0].get_array().filled(1) == 0).all()


def test_the_bars_are_the_statistics_of_each_term_in_nested_models():
    first = layers.StructuredConv2D(4, [1, 2], 1, smooth_every_scale=False, learn_sigma=True)
    second = layers.StructuredConv2D(3, 1, 2)
    figure = plot.weights(keras.Sequential([keras.Input((8, 8, 2)), first, keras.Sequential([second])]))
    expected = [
        statistic(each.kernel.numpy(), (1, 2)) for each in (first, second) for statistic in (np.mean, np.var)
    ]
    for axes, values in zip(figure.axes, expected, strict=True):
        np.testing.assert_allclose([bar.get_height() for bar in axes.patches], values)
    assert [round(bar.get_center()[0]) for bar in figure.axes[0].patches] == [0, 1, 2, 1, 2]
    figure.savefig(io.BytesIO())


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot.basis(keras.layers.Dense(1)), TypeError, "Dense"),
        (lambda: plot.filters(layers.GaussianBasis2D(1, 1)), TypeError, "GaussianBasis2D"),
        (lambda: plot.filters(layers.StructuredConv2D(1, 1, 1)), ValueError, "no weights yet"),
        (lambda: plot.filters(built(2), channel=2), ValueError, "2 inputs, got 2"),
        (lambda: plot.filters(built(2), count=0), ValueError, "count"),
        (lambda: plot.weights(keras.Sequential([keras.layers.Dense(1)])), ValueError, "StructuredConv"),
        (lambda: plot.weights(layers.StructuredConv2D(1, 1, 1)), ValueError, "no weights yet"),
    ],
)
def test_bad_input_is_named(draw, error, message):
    with pytest.raises(error, match=message):
        draw()


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(ImportError, match=r"tf-spline\[plot\]"):
        plot.basis(layers.GaussianBasis1D(1, 1))
