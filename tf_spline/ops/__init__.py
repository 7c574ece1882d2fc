"""The convolutions as functions of tensors, with native CPU and CUDA kernels and registered gradients."""

# Importing these registers the gradients.
from tf_spline.ops import gaussian_gradients, graph_gradients, spline_gradients  # noqa: F401
from tf_spline.ops.gaussian import gaussian_basis, structured_conv
from tf_spline.ops.library import kernel_info
from tf_spline.ops.spline import spline_basis, spline_conv, spline_weighting

__all__ = [
    "gaussian_basis",
    "kernel_info",
    "spline_basis",
    "spline_conv",
    "spline_weighting",
    "structured_conv",
]
