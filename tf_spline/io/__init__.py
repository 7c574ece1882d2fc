"""Readers for the files that models are trained on."""

from tf_spline.io.mesh import MESH_SUFFIXES, read_mesh
from tf_spline.io.volume import VOLUME_SUFFIXES, read_volume

__all__ = ["MESH_SUFFIXES", "VOLUME_SUFFIXES", "read_mesh", "read_volume"]
