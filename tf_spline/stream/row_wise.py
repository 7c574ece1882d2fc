"""Which of Keras's layers and operations compute each row of their output from the same row of the inputs."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

# By class name, which a layer and an operation may share. The random layers do nothing at inference.
_ALWAYS = """
    Activation AlphaDropout BatchNormalization Dense Dropout ELU Embedding Flatten GaussianDropout
    GaussianNoise Identity LeakyReLU Normalization PReLU ReLU Rescaling
    Abs Absolute Add Arctan Arctan2 Cast Ceil Clip ConvertToTensor Copy Cos Divide DivideNoNan Equal Erf Exp
    Expm1 Floor FloorDivide FullLike Greater GreaterEqual Less LessEqual Log Log1p Log2 Log10 LogicalAnd
    LogicalNot LogicalOr Maximum Minimum Mod Multiply Negative NotEqual OnesLike Power Reciprocal Round Rsqrt
    Sign Sin Sqrt Square StopGradient Subtract Tanh TrueDivide Where ZerosLike
    Celu Elu Gelu HardSigmoid HardSilu LeakyRelu LogSigmoid Relu Relu6 Selu Sigmoid Silu Softplus Softsign
"""
# These work along their `axis`, which must not be that of the rows.
_ALONG_AN_AXIS = """
    LayerNormalization RMSNormalization UnitNormalization Softmax Concatenate
    Amax Amin ExpandDims LogSoftmax Max Mean Min Norm Normalize OneHot Prod Repeat Split Squeeze Stack Sum
"""


def is_row_wise(operation: keras.Operation, inputs: Sequence[Any], outputs: Sequence[Any], key: Any) -> bool:
    """Whether a call is known to treat each row alone. A subclass of a known layer is not.

    Args:
        operation: a layer or an operation.
        inputs, outputs: the call's symbolic tensors, as flat lists.
        key: the index, if the operation is `x[key]`.
    """
    kind, shapes = type(operation), [tensor.shape for tensor in (*inputs, *outputs)]
    if not kind.__module__.startswith("keras."):
        return False
    if any(shape[:1] != (None,) or None in shape[1:] for shape in shapes):
        return False
    if kind.__name__ == "GetItem":
        first, *others = key if isinstance(key, list | tuple) else [key]
        if first is Ellipsis:
            return sum(each is not None for each in others) < len(shapes[0])
        return isinstance(first, slice) and first == slice(None)
    if kind.__name__ == "Reshape":
        return math.prod(shapes[0][1:]) == math.prod(shapes[-1][1:])
    if kind is keras.layers.Activation and len(shapes[0]) == 1:
        return operation.activation not in (keras.activations.softmax, keras.activations.log_softmax)
    if kind.__name__ in _ALONG_AN_AXIS.split():
        return operation.axis is not None and bool(np.all(np.mod(operation.axis, max(map(len, shapes)))))
    return kind is keras.layers.Average or kind.__name__ in _ALWAYS.split()
