"""Graphs, ways to build them, and data sets of them."""

from tf_spline.data.dataset import as_batch, graph_dataset, graph_inputs
from tf_spline.data.edges import edges_from_faces, undirected_edges
from tf_spline.data.events import event_rows, random_shift, random_time_window
from tf_spline.data.graph import Graph
from tf_spline.data.images import grid_graph, superpixel_graphs
from tf_spline.data.labels import MaskedLabels
from tf_spline.data.neighbors import event_graph, knn_edges, radius_edges
from tf_spline.data.normals import estimate_normals, orient_faces, vertex_normals
from tf_spline.data.split import split_graphs
from tf_spline.data.surfaces import merge_vertices, sample_surface, vertex_areas

__all__ = [
    "Graph",
    "MaskedLabels",
    "as_batch",
    "edges_from_faces",
    "estimate_normals",
    "event_graph",
    "event_rows",
    "graph_dataset",
    "graph_inputs",
    "grid_graph",
    "knn_edges",
    "merge_vertices",
    "orient_faces",
    "radius_edges",
    "random_shift",
    "random_time_window",
    "sample_surface",
    "split_graphs",
    "superpixel_graphs",
    "undirected_edges",
    "vertex_areas",
    "vertex_normals",
]
