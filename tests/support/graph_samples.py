"""Small seeded graphs and meshes for the tests."""

import collections
import pickle

import keras
import numpy as np
import scipy.sparse

import tf_spline
from tf_spline import layers


def random_graph(rng, nodes, edges=None, **labels):
    edges = 3 * nodes if edges is None else edges
    return tf_spline.Graph(
        rng.integers(0, max(nodes, 1), (edges, 2)),
        x=rng.normal(size=(nodes, 4)),
        positions=rng.normal(size=(nodes, 3)) * rng.uniform(0.1, 10),
        **labels,
    )


def with_all_inputs(rng, graph):
    """`graph` with random faces, weights, edge features and context."""
    return graph.replace(
        faces=rng.integers(0, max(graph.num_nodes, 1), (2 * graph.num_nodes, 3)),
        node_weights=rng.random(graph.num_nodes) * (rng.random(graph.num_nodes) < 0.7),
        edge_features=rng.normal(size=(graph.num_edges, 2)),
        context=rng.normal(size=3),
    )


def awkward_graphs():
    rng = np.random.default_rng(0)
    empty, isolated, single = random_graph(rng, 0), random_graph(rng, 9, edges=2), random_graph(rng, 1)
    collapsed = random_graph(rng, 4).replace(positions=np.ones((4, 3)))
    return [empty, random_graph(rng, 20), isolated, empty, single, collapsed, random_graph(rng, 5, 0), empty]


def apply(layer, batch, **options):
    return layer([batch[name] for name in layer.input_names], **options)


def one_batch(graphs):
    return next(iter(tf_spline.data.graph_dataset(graphs, batch_size=len(graphs))))


def pooling_model(graph):
    """One number for each graph like this one, through every native graph op."""
    inputs = tf_spline.data.graph_inputs(graph)
    x, edges, positions, counts = (inputs[name] for name in ("x", "edges", "positions", "node_counts"))
    for aggregation, pool in (("mean", layers.GraclusPool()), ("max", layers.VoxelPool(1.0))):
        pseudo = layers.Cartesian()([positions, edges, counts])
        x = layers.SplineConv(8, 3, aggregation=aggregation, activation="elu")([x, edges, pseudo])
        x, edges, positions, counts, _ = pool([x, edges, positions, counts])
    return keras.Model(inputs, keras.layers.Dense(1)(layers.GlobalGraphPool()([x, counts])))


def bumpy_sheet(side, pose=0):
    """Returns the vertices and triangles of a sheet whose bumps are the same in every pose."""
    grid = np.indices((side, side)).reshape(2, -1).T
    vertices = np.pad(grid, [(0, 0), (0, 1)]) + np.random.default_rng(0).uniform(-0.4, 0.4, (side**2, 3))
    vertices += np.random.default_rng(pose + 1).normal(0, 0.01, vertices.shape)
    corners = [row * side + column for row in range(side - 1) for column in range(side - 1)]
    faces = [face for c in corners for face in ([c, c + 1, c + side], [c + 1, c + side + 1, c + side])]
    return vertices, np.array(faces)


def write_obj(path, vertices, faces):
    lines = [f"v {x} {y} {z}" for x, y, z in vertices] + [f"f {a} {b} {c}" for a, b, c in faces + 1]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")


def citation_data(nodes=90):
    """Returns features, labels and citations, in which papers mostly cite and write like their own class."""
    rng = np.random.default_rng(0)
    labels = np.arange(nodes) % 3
    x = rng.random((nodes, 12)) < np.where(np.arange(12) % 3 == labels[:, None], 0.7, 0.1)
    citations = [(node, (node + 3 * int(rng.integers(1, 20))) % nodes) for node in 2 * list(range(nodes))]
    return x.astype(np.float32), labels, citations


def write_planetoid(folder, x, labels, citations, name="cora", absent=()):
    """The last third are test nodes. As in Citeseer, the `absent` ones have neither features nor a label."""
    folder.mkdir(exist_ok=True)
    known = np.arange(2 * len(x) // 3)
    test = np.random.default_rng(0).permutation(np.setdiff1d(np.arange(len(known), len(x)), absent))
    neighbours = collections.defaultdict(list)
    for node, other in citations:
        neighbours[node].append(other)
    parts = {"graph": neighbours}
    for prefix, rows in (("all", known), ("t", test)):
        parts |= {f"{prefix}x": scipy.sparse.csr_matrix(x[rows]), f"{prefix}y": np.eye(3)[labels[rows]]}
    for part, value in parts.items():
        (folder / f"ind.{name}.{part}").write_bytes(pickle.dumps(value, protocol=4))
    np.savetxt(folder / f"ind.{name}.test.index", test, fmt="%d")
    return folder


def write_linqs(folder, x, labels, citations):
    folder.mkdir(parents=True, exist_ok=True)
    names = ["Case_Based", "Neural_Networks", "Theory"]
    rows = [[f"{1000 - node}", *(f"{v:.0f}" for v in x[node]), names[labels[node]]] for node in range(len(x))]
    (folder / "cora.content").write_text("".join("\t".join(row) + "\n" for row in rows))
    (folder / "cora.cites").write_text("".join(f"{1000 - a}\t{1000 - b}\n" for a, b in citations))
    return folder
