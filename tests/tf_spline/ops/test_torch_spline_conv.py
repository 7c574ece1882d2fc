"""Agreement with the authors' implementation, where it is installed."""

import numpy as np
import pytest

from tests.support.checks import assert_close, value_and_gradients
from tf_spline.ops import spline_basis, spline_conv

torch = pytest.importorskip("torch")
peer = pytest.importorskip("torch_spline_conv")


@pytest.mark.parametrize("aggregation", ["sum", "mean"])
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_values_and_gradients_agree(rng, degree, aggregation):
    grid = [4, 5, 6], [True, False, True]
    their_grid = torch.tensor(grid[0]), torch.tensor(grid[1], dtype=torch.uint8)
    edges = rng.integers(0, 40, (300, 2))
    arrays = [rng.normal(size=(40, 5)), rng.random((300, 3)), rng.normal(size=(120, 5, 7))]
    ours = value_and_gradients(
        lambda x, u, w: spline_conv(x, edges, u, w, *grid, degree, aggregation), arrays
    )

    x, pseudo, weight = leaves = [torch.tensor(array, requires_grad=True) for array in arrays]
    receivers_first = torch.tensor(edges[:, ::-1].T.copy())
    out = peer.spline_conv(x, receivers_first, pseudo, weight, *their_grid, degree, aggregation == "mean")
    projection = torch.tensor(np.random.default_rng(1).normal(size=out.shape))
    for actual, expected in zip(
        ours, [out.detach(), *torch.autograd.grad(out, leaves, projection)], strict=True
    ):
        assert_close(actual, expected.numpy(), 1e-11)

    their_taps = peer.spline_basis(pseudo.detach(), *their_grid, degree)
    for actual, expected in zip(spline_basis(arrays[1], *grid, degree), their_taps, strict=True):
        assert_close(actual, expected.numpy(), 1e-13)
