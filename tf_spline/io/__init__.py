"""Readers for the files that models are trained on, and a writer for predictions on shapes."""

from tf_spline.io.colors import label_colors, position_colors
from tf_spline.io.event_array import EVENT_DTYPE, as_events
from tf_spline.io.events import EVENT_SUFFIXES, is_event_file, iter_events, read_events, sensor_size
from tf_spline.io.mesh import MESH_SUFFIXES, is_mesh_file, read_mesh, read_shape
from tf_spline.io.ply_writer import write_ply
from tf_spline.io.shape import Shape
from tf_spline.io.volume import VOLUME_SUFFIXES, read_volume

__all__ = [
    "EVENT_DTYPE",
    "EVENT_SUFFIXES",
    "MESH_SUFFIXES",
    "VOLUME_SUFFIXES",
    "Shape",
    "as_events",
    "is_event_file",
    "is_mesh_file",
    "iter_events",
    "label_colors",
    "position_colors",
    "read_events",
    "read_mesh",
    "read_shape",
    "read_volume",
    "sensor_size",
    "write_ply",
]
