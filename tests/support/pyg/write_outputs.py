"""Writes outputs.npz. It needs neither TensorFlow nor tf_spline, so run it in an environment of its own:

    pip install torch==2.13.0 torch_geometric==2.8.1 setuptools wheel
    pip install --no-build-isolation torch-spline-conv==1.2.2
    python -m tests.support.pyg.write_outputs

The case `versions` records what wrote the file.
"""

import itertools
from types import SimpleNamespace

import numpy as np
import torch
import torch_geometric as pyg
import torch_spline_conv

from tests.support import pool_reference
from tests.support.pyg import GRID, OUTPUTS

TRANSFORMS = {  # Each with its number of axes.
    "cartesian": (pyg.transforms.Cartesian(), 3),
    "cartesian-max-value": (pyg.transforms.Cartesian(max_value=99), 2),
    "local-cartesian": (pyg.transforms.LocalCartesian(), 2),
    "polar": (pyg.transforms.Polar(), 2),
    "polar-max-value": (pyg.transforms.Polar(max_value=99), 2),
    "spherical": (pyg.transforms.Spherical(), 3),
    "distance": (pyg.transforms.Distance(), 3),
    "target-indegree": (pyg.transforms.TargetIndegree(), 3),
}


def random_graph(rng, axes=3, nodes=30):
    return {
        "edges": rng.integers(0, nodes, (3 * nodes, 2), "int32"),
        "x": rng.standard_normal((nodes, 4), "float32"),
        "positions": 5 * rng.standard_normal((nodes, axes), "float32"),
    }


def as_data(graph):
    edge_index = torch.tensor(graph["edges"].T.copy()).long()
    return pyg.data.Data(torch.tensor(graph["x"]), edge_index, pos=torch.tensor(graph["positions"]))


def coordinates(rng):
    for name, (transform, axes) in TRANSFORMS.items():
        graph = random_graph(rng, axes)
        graph["edges"] = graph["edges"][np.ptp(graph["edges"], axis=1) > 0]  # PyG gives NaN on a self-loop.
        yield name, graph | {"pseudo": transform(as_data(graph)).edge_attr}


def pooling(rng):
    """PyG's Graclus is random and its voxels have another origin, so it is given the clusters."""
    graph = random_graph(rng)
    sample = SimpleNamespace(**graph, num_nodes=len(graph["x"]))
    clusters = {
        "graclus": pool_reference.graclus_clusters(sample, rounds=2),
        "voxel": pool_reference.voxel_clusters(sample, size=5),
    }
    for name, cluster in clusters.items():
        pooled = pyg.nn.max_pool(torch.tensor(cluster), as_data(graph))
        coarse = {"pooled_x": pooled.x, "pooled_positions": pooled.pos, "pooled_edges": pooled.edge_index.T}
        yield name, graph | coarse | {"cluster": cluster}


def layers(rng):
    # PyG 2.8 takes these two functions from pyg-lib. Give it the paper's own.
    pyg.nn.conv.spline_conv.spline_basis = torch_spline_conv.spline_basis
    pyg.nn.conv.spline_conv.spline_weighting = torch_spline_conv.spline_weighting
    for aggregation, degree in ("mean", 1), ("sum", 2), ("max", 3):
        data = as_data(graph := random_graph(rng))
        layer = pyg.nn.SplineConv(4, 4, 3, *GRID, degree, aggregation)
        layer.bias.data += 1
        out = layer(data.x, data.edge_index, pyg.transforms.Cartesian()(data).edge_attr)
        state = {f"conv.{name}": value for name, value in layer.state_dict().items()}
        yield f"layer-{aggregation}-{degree}", graph | state | {"out": out}


def convolutions(rng):
    """In float64, with the gradients of sum(out * out_grad)."""
    grid = torch.tensor(GRID[0]), torch.tensor(GRID[1], dtype=torch.uint8)
    edges, out_grad = rng.integers(0, 20, (100, 2), "int32"), rng.normal(size=(20, 3))
    inputs = {
        "x": rng.normal(size=(20, 2)),
        "pseudo": rng.random((100, 3)),
        "weight": rng.normal(size=(120, 2, 3)),
    }
    yield "conv", inputs | {"edges": edges, "out_grad": out_grad}

    x, pseudo, weight = leaves = [torch.tensor(array, requires_grad=True) for array in inputs.values()]
    targets_first = torch.tensor(edges[:, ::-1].T.copy()).long()
    for aggregation, degree in itertools.product(("sum", "mean"), (1, 2, 3)):
        is_mean = aggregation == "mean"
        out = torch_spline_conv.spline_conv(x, targets_first, pseudo, weight, *grid, degree, is_mean)
        gradients = torch.autograd.grad(out, leaves, torch.tensor(out_grad))
        yield f"conv-{aggregation}-{degree}", dict(zip(inputs, gradients, strict=True), out=out)
    for degree in 1, 2, 3:
        basis, index = torch_spline_conv.spline_basis(pseudo[:12], *grid, degree)
        yield f"basis-{degree}", {"pseudo": pseudo[:12], "basis": basis, "weight_index": index}


def main():
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    cases = {"versions": {each.__name__: str(each.__version__) for each in (torch, pyg, torch_spline_conv)}}
    for make in coordinates, pooling, layers, convolutions:
        cases.update(make(rng))
    arrays = {
        f"{case}/{name}": value.detach().numpy() if torch.is_tensor(value) else value
        for case, values in cases.items()
        for name, value in values.items()
    }
    np.savez_compressed(OUTPUTS, **arrays)


if __name__ == "__main__":
    main()
