"""Graphs, their edges, and data sets of them."""

from tf_spline.data.dataset import graph_dataset, graph_inputs
from tf_spline.data.edges import edges_from_faces, undirected_edges
from tf_spline.data.graph import Graph

__all__ = ["Graph", "edges_from_faces", "graph_dataset", "graph_inputs", "undirected_edges"]
