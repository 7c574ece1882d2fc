"""Readers for the files that models are trained on, and a writer for predictions on shapes."""

from tf_spline.io.colors import label_colors, position_colors
from tf_spline.io.mesh import MESH_SUFFIXES, is_mesh_file, read_mesh, read_shape
from tf_spline.io.ply_writer import write_ply
from tf_spline.io.shape import Shape
from tf_spline.io.volume import VOLUME_SUFFIXES, read_volume

__all__ = [
    "MESH_SUFFIXES",
    "VOLUME_SUFFIXES",
    "Shape",
    "is_mesh_file",
    "label_colors",
    "position_colors",
    "read_mesh",
    "read_shape",
    "read_volume",
    "write_ply",
]
