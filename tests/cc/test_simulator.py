"""What the simulator computes and what it catches, on the small kernels of tests/simulator/samples/."""

import functools
import subprocess

import numpy as np
import pytest
import tensorflow as tf

from tests.simulator import build
from tests.simulator.direct import Fault, Module


@pytest.fixture(scope="module")
def compiled(simulator):
    @functools.cache
    def module(name, architecture):
        source = build.HERE / "samples" / f"{name}.cu"
        command = [simulator.nvcc, "-std=c++17", f"-arch=compute_{architecture}", "-ptx", source, "-o", "-"]
        return Module(simulator, subprocess.check_output(command, text=True))

    return module


@pytest.fixture(params=[min, max], ids=["oldest", "newest"])
def sample(request, simulator, compiled):
    """A function that runs a sample kernel on one block, and returns its rows of results."""

    def run(name, values, rows, dtype=None, **options):
        module, kernel = name.split(".")
        out = np.zeros((rows, values.shape[-1]), dtype or values.dtype)
        options.setdefault("threads", values.shape[-1])
        compiled(module, request.param(simulator.modules)).run(kernel, values, out, **options)
        return out

    return run


@pytest.fixture
def newest(simulator, compiled):
    return lambda name: compiled(name, max(simulator.modules))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("ReadPastEnd", "global access out of bounds: 4 bytes at offset 256 .* has 256"),
        ("WriteBeforeStart", "global access out of bounds: 4 bytes at offset -4"),
        ("MisalignedRead", "misaligned access"),
        ("SharedPastEnd", "shared access out of bounds: thread 63"),
        ("LocalPastEnd", "local access out of bounds"),
        ("RacingWrites", "race: thread .* writes .* another warp wrote"),
        ("RacingAtomic", "race: thread .* writes .* wrote"),
        ("NoBarrierAfterWrite", "race: .* another warp read, with no __syncthreads"),
        ("NoBarrierAfterRead", "race: .* another warp (read|wrote), with no __syncthreads"),
        ("NoWarpBarrier", "race: .* another lane wrote, with no __syncwarp"),
        ("DivergentBarrier", "different barriers"),
        ("DivergentShuffle", "deadlock: lanes wait"),
        ("EndlessWait", "deadlock: a thread spins"),
        ("FloatAtomic", r"unknown instruction\n  at (atom|red)\.global\.add\.f32"),
    ],
)
def test_injected_faults_are_caught(newest, kernel, message, reverse):
    values, out = np.arange(64, dtype="int32"), np.zeros(200, "int32")[100:164]
    with pytest.raises(Fault, match=message):
        newest("faults").run(kernel, values, out, threads=64, reverse=reverse)


@pytest.mark.parametrize("kernel", ["WithBarriers", "WithWarpBarrier"])
def test_the_same_kernels_pass_with_their_barriers(newest, kernel):
    values, out = np.arange(64, dtype="int32"), np.zeros(64, "int32")
    newest("faults").run(kernel, values, out, threads=64)
    np.testing.assert_array_equal(out, values)


def test_an_unknown_modifier_is_not_ignored(simulator, newest):
    ptx = newest("faults").ptx.replace("ld.global.", "ld.global.novel.")
    with pytest.raises(Fault, match=r"unknown instruction\n  at ld\.global\.novel"):
        Module(simulator, ptx).decode("ReadPastEnd")


def test_shared_memory_starts_as_nan(newest):
    out = np.zeros(64, "float32")
    newest("faults").run("UnsetShared", out, threads=64)
    assert out[0] == 1 and np.isnan(out[1:]).all()


@pytest.mark.parametrize(("reverse", "winner"), [(False, 160), (True, 0)])
def test_reverse_order_shows_a_race_in_global_memory(newest, reverse, winner):
    out = np.full(1, -1, "int32")
    newest("faults").run("LastWriterWins", out, blocks=3, threads=64, reverse=reverse)
    assert out == winner


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_integers(sample, rng, dtype):
    bits = 8 * np.dtype(dtype).itemsize
    values = np.frombuffer(rng.bytes(200 * bits // 8), dtype).reshape(2, 100) >> rng.integers(
        0, 20, (2, 100), dtype
    )
    a, b = values
    by = b & (bits - 1)
    expected = [a + b, a - b, a * b, (a - np.fmod(a, b)) // b, np.fmod(a, b), (a - np.fmod(a, 7)) // 7]
    expected += [np.minimum(a, b), np.maximum(a, b), a & b, a | b, a ^ ~b, a << by, a >> by, a < b, a >= b]
    expected += [a.astype("int8"), a.astype("uint16"), (a >> 5) & 63]
    out = sample(f"arithmetic.{dtype}", values, len(expected))
    np.testing.assert_array_equal(out, [row.astype(dtype) for row in expected])


def test_bits(sample, rng):
    def expected(a, b):
        both, ones = b << 32 | a, [i for i in range(32) if a >> i & 1] + [-1] * 2
        pieces = both.to_bytes(8, "little")
        row = [a.bit_count(), 32 - a.bit_length(), ones[0] + 1, int(f"{a:032b}"[::-1], 2), both.bit_count()]
        row += [64 - both.bit_length(), a * b >> 32, both << 7 >> 32, both >> b % 32]
        row += [int.from_bytes([pieces[i] for i in (0, 4, 1, 5)], "little"), ones[1]]
        return [value % 2**32 for value in row]

    values = rng.integers(0, 2**32, (2, 100), "uint32") >> rng.integers(0, 33, (2, 100), "uint32")
    rows = np.transpose([expected(*pair) for pair in values.T.tolist()])
    np.testing.assert_array_equal(sample("arithmetic.Bits", values, len(rows)), rows)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats(sample, rng, dtype):
    special = [np.nan, np.inf, -np.inf, 0, 0.5, 2.5, -1]
    values = np.hstack([np.reshape(np.meshgrid(special, special), (2, -1)), 9 * rng.normal(size=(2, 50))])
    a, b = values = values.astype(dtype)
    with np.errstate(all="ignore"):
        expected = [a + b, a * b, a / b, -a, abs(a), np.fmin(a, b), np.fmax(a, b), np.copysign(a, b)]
        expected += [np.floor(a), np.ceil(a), np.trunc(a), np.rint(a), np.sqrt(a), 1 / np.sqrt(a), np.exp(a)]
        expected += [np.log(a), a < b, ~(a >= b), a != b, np.isfinite(a), a.astype("float32")]
    out = sample(f"arithmetic.{dtype}", values, len(expected))
    np.testing.assert_allclose(out, expected, rtol=4 * np.finfo(dtype).eps)


def test_conversions_round_to_even_and_saturate(sample, rng):
    ties = [1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 1 + 3 * 2**-8, 2**-25, 3 * 2**-25, 7e4, -3e9, 3e9, np.nan]
    a, b = values = np.hstack([[ties, ties[::-1]], 9 * rng.normal(size=(2, 50))]).astype("float32")
    with np.errstate(over="ignore"):
        expected = [
            each.astype(dtype) for dtype in ("float16", tf.bfloat16.as_numpy_dtype) for each in (a, a, b)
        ]
    finite = np.nan_to_num(a)
    expected += [*np.clip([np.trunc(finite), np.floor(finite)], -(2**31), 2**31), np.clip(finite, 0, 1)]
    out = sample("arithmetic.Downcast", values, len(expected))
    np.testing.assert_array_equal(out, [row.astype("float32") for row in expected])


def test_shuffles(sample, rng):
    values, lane = rng.integers(-99, 99, 32, "int32"), np.arange(32)
    sources = [0 * lane + 3, lane // 8 * 8 + 3, np.where(lane < 2, lane, lane - 2)]
    sources += [np.where(lane % 16 < 14, lane + 2, lane), lane ^ 5, lane ^ 1]
    np.testing.assert_array_equal(sample("cooperation.Shuffles", values, 6), values[np.array(sources)])


def test_votes(sample, rng):
    values, bit = (
        np.append(rng.integers(0, 5, 16), rng.integers(1, 5, 16)).astype("int32"),
        1 << np.arange(32),
    )
    same, in_first_half = (values[:, None] == values) @ bit, np.arange(32) < 16
    expected = [(values > 2) @ bit, in_first_half, ~in_first_half, same, same, sum(values > 2), 0, 1]
    out = sample("cooperation.Votes", values, len(expected), "uint32")
    np.testing.assert_array_equal(out, np.broadcast_arrays(*expected))


def test_reductions(newest, rng):
    values, out = rng.integers(-99, 99, 32, "int32"), np.zeros((4, 32), "int32")
    newest("cooperation").run("Reductions", values, out)
    by_parity = [np.bitwise_or.reduce(values[values % 2 == value % 2]) for value in values]
    expected = values.sum(), values.min(), values[values < 0].max(), by_parity
    np.testing.assert_array_equal(out, np.broadcast_arrays(*expected))


@pytest.mark.parametrize("reverse", [False, True])
def test_atomics(sample, rng, reverse):
    values = rng.integers(-999, 999, 70, "int32")
    reductions = np.add, np.minimum, np.maximum, np.bitwise_or, np.bitwise_xor
    out = sample("cooperation.Atomics", values, 1, shared=20, reverse=reverse)
    np.testing.assert_array_equal(out[0, :10], [each.reduce(values) for each in reductions] * 2)
    with pytest.raises(Fault, match="shared access out of bounds"):
        sample("cooperation.Atomics", values, 1, shared=16)


def test_generic_pointers(sample, rng):
    values = rng.integers(-99, 99, 128, "int32")
    np.testing.assert_array_equal(sample("cooperation.GenericPointers", values, 1)[0], abs(values))


@pytest.mark.parametrize("reverse", [False, True])
def test_block_algorithms(sample, rng, reverse):
    keys, values = rng.integers(-99, 99, 512) << 35, rng.integers(-99, 99, 128, "int32")
    order = sample("cooperation.BlockSort", keys, 1, "int32", threads=128, reverse=reverse)
    np.testing.assert_array_equal(order[0], np.argsort(keys, kind="stable"))
    *scans, total = sample("cooperation.BlockSums", values, 3, reverse=reverse)
    np.testing.assert_array_equal(scans, [values.cumsum()] * 2)
    assert total[0] == values.sum()


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize(("stride", "bytes_per_thread"), [(1, 4), (2, 8), (20, 32)])
def test_stores_count_whole_sectors(newest, stride, bytes_per_thread, sampled):
    out = np.zeros(1000 * 32 * stride + 8, "float32")
    aligned = out[-out.ctypes.data % 32 // 4 :]
    stored = newest("cooperation").run(
        "StridedReals", np.float32([stride]), aligned, blocks=1000, sample=sampled
    )
    assert stored == 1000 * 32 * bytes_per_thread
    assert (np.count_nonzero(out) < 200 * 32) == sampled


def test_kernels_that_store_indices_are_never_sampled(newest):
    out = np.zeros(1000 * 32, "int32")
    newest("cooperation").run("Indices", out, blocks=1000, sample=True)
    assert out.all()
