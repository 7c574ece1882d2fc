"""Every raw op, as a SavedModel could call it: it gives the right answer, or an error if there is none.

`--op-cases` and `--op-seed` choose the cases. With `-vv -s` each is printed before it runs, to find a crash.
"""

import collections
import contextlib
import inspect
import itertools
import math

import numpy as np
import pytest
import tensorflow as tf

from tests.support.checks import assert_close
from tests.support.raw_ops import rules
from tests.support.raw_ops.corners import CORNERS, Corner
from tests.support.raw_ops.draws import OPS, Draw
from tests.support.raw_ops.mutations import MUTATIONS, with_plan
from tf_spline.check.compare import tf32_allowed
from tf_spline.ops import kernel_info
from tf_spline.ops.library import native

NAMES = [name for name in vars(native) if name.startswith("TfSpline")]
HAS_GPU = tf.config.list_physical_devices("GPU") and kernel_info()["cuda"] != "not built"
TOLERANCE = {"float16": 2**-9, "bfloat16": 2**-6, "float32": 1e-4, "float64": 1e-8}
WITH_PRODUCTS = [name for name in NAMES if "Conv" in name or "Weighting" in name]
IS_SIMULATED = kernel_info()["cpu"].startswith("simulated")
FEW_VALUES = 20
IN_GRAPH = 0.1  # the fraction of cases that also go through shape inference


@pytest.fixture(params=["CPU", "GPU"] if HAS_GPU else ["CPU"])
def runs_cuda(request):
    """Runs a test on each device."""
    with tf.device(request.param):
        yield request.param == "GPU" or IS_SIMULATED


def test_every_op_has_cases():
    assert sorted(NAMES) == sorted(OPS)


@pytest.mark.parametrize("name", NAMES)
def test_op_is_right_or_rejects(name, runs_cuda, pytestconfig):
    wanted, seed = (
        math.ceil(pytestconfig.getoption("op_cases") / len(NAMES)),
        pytestconfig.getoption("op_seed"),
    )
    outcomes = collections.Counter()
    for number in itertools.count():
        draw = Draw(np.random.default_rng([seed, NAMES.index(name), number]))
        original, mutation = OPS[name][0](draw), draw.one_of(*MUTATIONS)
        call = original | mutation(draw, original)
        case = f"Case {number} of {name}, with {mutation.__name__}: {describe(call)}"
        if pytestconfig.get_verbosity() > 1:
            print(case, flush=True)
        with error_note(case), contextlib.suppress(rules.TooLarge):
            outcomes[check(name, draw, call, original, runs_cuda, tf32=number % 3 == 0)] += 1
        if outcomes.total() == wanted:
            break
    print(name, dict(outcomes))
    assert wanted < 50 or min(outcomes["right"], outcomes["rejected"]) > wanted / 20


@pytest.mark.parametrize("kind", CORNERS)
def test_corners(kind, runs_cuda):
    for name, options in itertools.product(*CORNERS[kind]):
        corner = Corner(**options)
        call = corner.call(name)
        with error_note(f"{name}, with {options}"):
            assert check(name, corner, call, call, runs_cuda, corner.tf32) == "right"


@contextlib.contextmanager
def error_note(case):
    try:
        yield
    except BaseException as error:
        error.add_note(case)
        raise


def describe(call):
    return {name: f"{v.dtype!s}{list(v.shape)}" if hasattr(v, "shape") else v for name, v in call.items()}


def check(name, draw, call, original, runs_cuda, tf32):
    op = getattr(native, name)
    tensors = {key: tf.identity(v) if isinstance(v, np.ndarray) else v for key, v in call.items()}
    if "plan" in inspect.signature(op).parameters:
        tensors = with_plan(draw, tensors, original)
    expected = reference(name, tensors | call)
    if draw.rng.random() < IN_GRAPH:
        inferred = inferred_shapes(op, draw, tensors)
        assert inferred is not None or expected is None, "shape inference rejects a valid call"
    else:
        inferred = None
    if expected is None:
        # Outputs are allocated before ids are checked, so a huge one may fail first.
        with pytest.raises((tf.errors.InvalidArgumentError, tf.errors.ResourceExhaustedError)):
            op(**tensors)
        return "rejected"
    with tf32_allowed(tf32):
        outputs = tf.nest.flatten(op(**tensors))
    arrays = [value for value in call.values() if hasattr(value, "dtype")]
    tolerance = max(TOLERANCE.get(each.dtype.name, 0) for each in (*arrays, *outputs))
    if runs_cuda and tf32 and tolerance == TOLERANCE["float32"] and name in WITH_PRODUCTS:
        tolerance = TOLERANCE["float16"]  # TF32 has the same mantissa
    rounds_factors = runs_cuda and tolerance > TOLERANCE["float32"]
    for i, (output, wanted) in enumerate(zip(outputs, expected, strict=True)):
        assert inferred is None or inferred[i].is_compatible_with(output.shape)
        if callable(wanted):
            wanted(output if output.dtype == tf.variant else output.numpy(), tolerance)
        elif output.dtype.is_floating:
            slack = cancellation(wanted, arrays) if rounds_factors else 1
            assert_close(output.numpy().astype(float), wanted, tolerance * slack)
        else:
            assert_close(output.numpy().astype(float), wanted, 0)
    return "right"


def cancellation(sums, arrays):
    """How far the largest sum may lie below the typical one, which sets the error once factors are rounded.

    Among many sums, some are typical. Otherwise that is at most the square root of the number of terms.
    """
    if not 0 < np.count_nonzero(sums) < FEW_VALUES:
        return 1
    terms = max(math.prod(array.shape) for array in arrays)
    return max(math.sqrt(terms) / np.abs(sums).max(initial=1), 1)


def reference(name, call):
    """The expected outputs, or None for an error."""
    try:
        for value in call.values():
            rules.check_size(getattr(value, "shape", ()))
        halves = {key: v.astype(np.float32) for key, v in call.items() if getattr(v, "itemsize", 0) == 2}
        return OPS[name][1](**call | halves)
    except rules.Invalid:
        return None


def inferred_shapes(op, draw, tensors):
    """The outputs' shapes in a graph that knows only some of the inputs' sizes, or None for an error."""

    def symbolic(tensor):
        if tensor.shape.rank == 0 and tensor.dtype.is_integer and draw.one_of(True, False):
            return tf.constant(tensor.numpy())
        partial = [draw.one_of(size, None) for size in tensor.shape]
        return tf.compat.v1.placeholder(tensor.dtype, draw.one_of(tensor.shape, tensor.shape, partial, None))

    with tf.Graph().as_default():
        try:
            outputs = op(**{key: symbolic(v) if tf.is_tensor(v) else v for key, v in tensors.items()})
        except ValueError:
            return None
    return [output.shape for output in tf.nest.flatten(outputs)]
