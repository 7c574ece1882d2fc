"""Stores a small model of every layer, with its outputs, for all later releases to open.

    python -m tests.support.stored_models [NAME]

This writes `tests/stored/NAME`, by default named after the version. Run it for each release that adds a
layer, an argument or an op attribute, after adding those below. Never change or remove a stored folder.
"""

import sys
from pathlib import Path

import keras
import numpy as np

import tf_spline
from tests.support.graph_samples import one_batch, random_graph
from tf_spline import layers

STORED = Path(__file__).parents[1] / "stored"


def graph_outputs(x, edges, positions, counts):
    geometry, nodes = [positions, edges, counts], [x, edges, positions, counts]
    cartesian = layers.Cartesian(local=True)(geometry)
    polar = layers.Polar(max_value=[9, 12])([positions[:, :2], edges, counts])
    degree = layers.Degree("target")([edges, counts])
    graclus = layers.GraclusPool(rounds=2, seed=1)(nodes)
    weights = keras.ops.abs(x[:, 0])
    weighted_voxels = layers.VoxelPool(5, "mean")(nodes, node_weights=weights, edge_features=polar)
    farthest = layers.FarthestPointPool(0.3, "mean")([x, positions, counts])
    basis = layers.SplineBasis(3, degree=2, is_open_spline=[True, False])(polar)
    events = keras.ops.cast(keras.ops.cumsum(keras.ops.abs(positions), axis=0) / 8, "int64")
    event_edges, event_pseudo = layers.EventGraph(5, 3, [1, 1, 0.5])([events, counts])
    return {
        "event_edges": event_edges,
        "event_pseudo": event_pseudo,
        "grid_pool": layers.GridPool((2, 3), [(0, 8), (-1, 9)], "mean")([x, positions, counts]),
        "spherical": layers.Spherical()(geometry),
        "robust": layers.Cartesian(robust=True)(geometry),
        "distance": layers.Distance(max_value=15)(geometry),
        "point_pair": layers.PointPair(12, signed=True)([positions, x[:, :3], edges, counts]),
        "local_frame": layers.LocalFrame()([positions, x[:, :3], x[:, 1:], edges, counts]),
        "point_sample": layers.FarthestPointSample(5)([positions, counts])[0],
        **{f"shape_{i}": out for i, out in enumerate(layers.ShapeFeatures(4, axes=[1])([positions, counts]))},
        "normalize_scale": layers.NormalizeScale()([positions, counts]),
        "random_rotate": layers.RandomRotate(axis=1, seed=1)([positions, counts]),
        "random_scale": layers.RandomScale((0.5, 2), per_axis=True)([positions, counts]),
        "random_jitter": layers.RandomJitter(0.1)([positions, counts]),
        "mean": layers.SplineConv(2, 3, activation="elu", kernel_regularizer="l2")([x, edges, cartesian]),
        "max": layers.SplineConv(2, [4, 3], 3, [True, False], "max", root_weight=False)([x, edges, polar]),
        "sum": layers.SplineConv(2, 2, aggregation="sum", dtype="mixed_float16")([x, edges, degree, x]),
        "weighting": layers.SplineWeighting(2, [3, 3])([polar, *basis]),
        "normalization": layers.GraphNormalization(0.1)([x, counts]),
        "global_pool": layers.GlobalGraphPool()([x, counts]),
        "node_degree": layers.NodeDegree()([edges, counts]),
        "weighted_mean": layers.SplineConv(2, 2)([x, edges, degree], node_weights=weights),
        "weighted_global_pool": layers.GlobalGraphPool()([x, counts], node_weights=weights),
        **{f"weighted_voxel_{i}": out for i, out in enumerate(weighted_voxels)},
        "unpool": layers.Unpool()([graclus[0], graclus[-1]]),
        "knn": layers.KNNGraph(3)([positions, counts]),
        "radius": layers.RadiusGraph(6, 4)([positions, counts]),
        "interpolate": layers.KNNInterpolate(2)([*farthest[:3], positions, counts]),
        **{f"farthest_{i}": out for i, out in enumerate(farthest)},
        **{f"graclus_{i}": out for i, out in enumerate(graclus)},
        **{f"voxel_{i}": out for i, out in enumerate(layers.VoxelPool([4, 5, 6])(nodes))},
    }


def grid_outputs(volumes):
    images, signals = volumes[:, 0], volumes[:, 0, 0]
    discrete = {"discretization": "discrete", "spacing": (1, 1.5), "smooth_every_scale": False}
    return {
        "basis_1d": layers.GaussianBasis1D([1, 2], 4, padding="full")(signals),
        "basis_2d": layers.GaussianBasis2D([0.5, 1], 2, strides=2, **discrete)(images),
        "basis_3d": layers.GaussianBasis3D(0.8, 1, padding="valid", truncate=1)(volumes),
        "conv_1d": layers.StructuredConv1D(2, 1, 2, data_format="channels_first")(signals),
        "conv_2d": layers.StructuredConv2D(2, [1, 2], 1, learn_sigma=True, activation="tanh")(images),
        "conv_3d": layers.StructuredConv3D(2, 1, 1, strides=(1, 2, 2), use_bias=False)(volumes),
        "response_normalization": layers.LocalResponseNormalization(1, 2, 0.5, 0.75)(images),
    }


def store(folder):
    rng = np.random.default_rng(0)
    graphs = [random_graph(rng, nodes) for nodes in (17, 0, 6)]
    batch = one_batch(graphs) | {"volumes": rng.normal(size=(2, 3, 4, 5, 2)).astype("float32")}
    batch = {name: np.array(value) for name, value in batch.items()}
    inputs = tf_spline.data.graph_inputs(graphs[0]) | {
        "volumes": keras.Input((None, None, 5, 2), name="volumes")
    }
    outputs = graph_outputs(*(inputs[name] for name in layers.GraclusPool.input_names))
    model = tf_spline.GraphModel(inputs, outputs | grid_outputs(inputs["volumes"]))
    for weight in model.trainable_weights:  # so that a weight that is not restored shows
        weight.assign(rng.normal(size=weight.shape))

    folder.mkdir(parents=True)
    model.save(folder / "model.keras")
    model.export(folder / "saved_model", verbose=False)
    np.savez_compressed(folder / "inputs.npz", **batch)
    np.savez_compressed(folder / "outputs.npz", **model(batch))


if __name__ == "__main__":
    store(STORED / (sys.argv[1] if sys.argv[1:] else tf_spline.__version__))
