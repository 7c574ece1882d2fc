"""Tell circles from spirals, each given as a chain of points."""

import keras
import numpy as np

import tf_spline
from tf_spline.layers import Cartesian, GlobalGraphPool, SplineConv


def curve(points, is_spiral):
    turn = np.linspace(0, 4 * np.pi if is_spiral else 2 * np.pi, points)
    positions = np.stack([np.cos(turn), np.sin(turn)], axis=1) * (turn[:, None] if is_spiral else 1)
    edges = tf_spline.data.undirected_edges([(i, i + 1) for i in range(points - 1)])
    return tf_spline.Graph(edges, x=np.ones((points, 1)), positions=positions, label=is_spiral)


graphs = [curve(points, is_spiral) for points in range(20, 120) for is_spiral in (0, 1)]
train, test = tf_spline.data.split_graphs(graphs, [0.8, 0.2])

inputs = tf_spline.data.graph_inputs(graphs[0])
pseudo = Cartesian()([inputs["positions"], inputs["edges"], inputs["node_counts"]])
x = SplineConv(16, kernel_size=5, activation="elu")([inputs["x"], inputs["edges"], pseudo])
x = GlobalGraphPool()([x, inputs["node_counts"]])
model = tf_spline.GraphModel(inputs, keras.layers.Dense(2, activation="softmax")(x))

model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
batches = tf_spline.data.graph_dataset(train, batch_size=16, shuffle=True)
model.fit(batches, epochs=10, shuffle=False, verbose=2)  # The data set does the shuffling.
print("Test accuracy:", model.evaluate(tf_spline.data.graph_dataset(test, 16), verbose=0)[1])
