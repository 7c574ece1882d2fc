"""Readers for the files that models are trained on."""

from tf_spline.io.mesh import MESH_SUFFIXES, read_mesh

__all__ = ["MESH_SUFFIXES", "read_mesh"]
