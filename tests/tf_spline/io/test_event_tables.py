"""Events in text, NumPy and HDF5 files."""

import h5py
import hdf5plugin
import numpy as np
import pytest

from tests.support.capped import assert_refused
from tests.support.event_samples import assert_events, assert_named, sample
from tf_spline import io

EVENTS = sample()
EPOCH = 1_605_537_493_718_345


def table(order, events=EVENTS):
    return np.stack([events[field] for field in order], axis=1)


def text(row, head="", events=EVENTS, end="\n"):
    fields = [
        dict(
            x=x, y=y, t=t, p=p, s=f"{t // 10**6}.{t % 10**6:06}", ms=t / 1000, sign=2 * p - 1, on=bool(p), n=n
        )
        for n, (x, y, t, p) in enumerate(events.tolist())
    ]
    return head + end.join(row.format(**each) for each in fields)


def write_dsec(path, events, **options):
    with h5py.File(path, "w") as file:
        for field, dtype in zip("xytp", ["u2", "u2", "u4", "u1"], strict=True):
            file.create_dataset(f"events/{field}", data=events[field].astype(dtype), **options)
        file["t_offset"] = EPOCH
        file["ms_to_idx"] = np.searchsorted(events["t"], np.arange(0, events["t"][-1], 1000)).astype("u8")
    return path


@pytest.mark.parametrize(
    "content",
    [
        text("{s} {x} {y} {p}"),
        text("{x},{y},{p},{t}", end="\r\n") + "\r\n\r\n",
        text("{x}\t{y}\t{t}\t{sign}", end="\n\n"),
        text("{t:.18e} {x:.18e} {y:.18e} {p:.18e}", "# t x y p\n"),
        text("{p};{y};{x};{s};", "\ufeffRecording 7\n\nPolarity;Y;X;Time (s);\n").replace(".", ","),
        text("{n},{y},{x},{on},{t}", ",y,x,p,t\n"),
        text('"{n}" {x} {y} {t} {p}', '"x" "y" "t" "p"\n'),
        text("{ms} {x} {y} {p} left", "t [ms] x [px] y [px] pol camera\n"),
        text("{t}000, {x}, {y}, {p}", "timestamp_ns, x, y, polarity (0, 1)\n"),
        text("{s},{x},{y},{p}", "# Format is time (float s), x, y, polarity, as usual\n", end="\r"),
    ],
    ids=lambda content: ascii(content[:24]),
)
def test_text_as_users_save_it(tmp_path, content):
    (tmp_path / "a.csv").write_text(content, "utf-8", newline="")
    assert_events(io.read_events(tmp_path / "a.csv"), EVENTS)


@pytest.mark.parametrize("row", ["{s} {x} {y} {p}", "{t} {x} {y} {p}", "{t}000 {x} {y} {p}"])
def test_times_since_1970_keep_their_microseconds(tmp_path, row):
    events = sample(start=EPOCH)
    (tmp_path / "a.txt").write_text(text(row, events=events))
    assert_events(io.read_events(tmp_path / "a.txt"), events)


@pytest.mark.parametrize("head", ["346 200\n", "%geometry:346,200\n"])
def test_text_states_its_sensor(tmp_path, head):
    (tmp_path / "a.txt").write_text(text("{s} {x} {y} {p}", head))
    assert io.sensor_size(tmp_path / "a.txt") == (346, 200)
    assert_events(io.read_events(tmp_path / "a.txt"), EVENTS)


def test_a_header_alone_is_an_empty_recording(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,t,p\n")
    assert_events(io.read_events(tmp_path / "a.csv"), EVENTS[:0])


@pytest.mark.parametrize(
    ("content", "message", "arguments"),
    [
        (text("{ms} {x} {y} {p}"), "seconds or a smaller unit: pass time_unit", {"time_unit": "ms"}),
        (text("{t} {x} {y} {p}", "t[ticks] x y p\n"), "unit of the column", {"time_unit": "us"}),
        (text("{n} {t} {x} {y} {p}"), "5 columns and no header", {"columns": "_txyp"}),
        (text("{t},{y},{x},{p}", "zeit,y,x,p\n"), "none stands for t.*columns=", {"columns": "tyxp"}),
    ],
    ids=["ms", "ticks", "five", "unknown"],
)
def test_an_argument_settles_what_is_ambiguous(tmp_path, content, message, arguments):
    (tmp_path / "a.txt").write_text(content)
    assert_named(tmp_path / "a.txt", message)
    assert_events(io.read_events(tmp_path / "a.txt", **arguments), EVENTS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 5 7 1\n2 6 8 0\n", "may be txyp or xytp"),
        ("0.5 1.5 2.5 3.5\n", "not two pixels, a rising time and a polarity"),
        ("x,y,t,p\n1,2,3,1\n1,2,4", "line 3 should hold 4 numbers"),
        ("x,y,t,p\n1,2,3,1\n#N/A,2,4,1\n", "line 3 should hold 4 numbers"),
        ("x,y,t,p\n1,2,3\n", "header names 4 columns, but its first row has 3"),
        ("x,y,t,p\n1,2,3,2\n", "p holds 2"),
        ("x,y,t,p\n1.5,2,3,1\n", "x holds 1.5"),
        ("x,y,t,p\n1,2,nan,1\n", "t holds nan"),
        ("x,y,p,t\n1,2,1,50000\n1,2,1,500", "truncated"),
    ],
)
def test_bad_text_is_named(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    assert_named(tmp_path / "a.csv", message)


def test_long_text_is_read_in_blocks_and_keeps_its_line_numbers(tmp_path):
    events = sample(60_000)
    (tmp_path / "a.txt").write_text(content := text("{s} {x} {y} {p}", "t x y p\n", events))
    packets = list(io.iter_events(tmp_path / "a.txt"))
    assert len(packets) > 1
    assert_events(np.concatenate(packets), events)
    (tmp_path / "a.txt").write_text(content + "\n9.5 1 2\n")
    assert_named(tmp_path / "a.txt", "line 60002 should")


LONG = sample(40_000)
ARRAYS = {
    "tonic": LONG[["x", "y", "p", "t"]].astype([("x", "i2"), ("y", ">i2"), ("p", "?"), ("t", "u8")]),
    "rows": table("xytp", LONG),
    "seconds": table("txyp", LONG) * [1e-6, 1, 1, 2] - [0, 0, 0, 1],
    "fortran": np.asfortranarray(table("xypt", LONG)),
    "columns": table("txyp", LONG).T.copy(),
    "transposed": table("txyp", LONG).T,
}


@pytest.mark.parametrize("name", ARRAYS)
def test_one_array(tmp_path, name):
    np.save(tmp_path / "a.npy", ARRAYS[name])
    np.savez(tmp_path / "a.npz", events=ARRAYS[name], label=3)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["davis/left/events"] = ARRAYS[name]
    for suffix in ".npy", ".npz", ".h5":
        assert_events(io.read_events(tmp_path / f"a{suffix}"), LONG)


def test_an_array_for_each_field(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", **{field: LONG[field] for field in "ptyx"}, label=3)
    assert_events(io.read_events(tmp_path / "a.npz"), LONG)
    np.savez(tmp_path / "a.npz", x=[1, 2], y=[1, 2], t=[1, 2], p=[1])
    assert_named(tmp_path / "a.npz", "vectors of one length")


def test_a_pickle_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array({"x": 1}))
    np.savez(tmp_path / "a.npz", events=np.array({"x": 1}))
    for name in "a.npy", "a.npz":
        assert_named(tmp_path / name, "pickled objects")


def test_other_arrays_and_cut_files_are_named(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((28, 28)))
    assert_named(tmp_path / "a.npy", r"nor the shape \[N, 4\]")
    np.save(tmp_path / "a.npy", EVENTS)
    np.savez(tmp_path / "a.npz", EVENTS)
    for path in tmp_path / "a.npy", tmp_path / "a.npz", write_dsec(tmp_path / "a.h5", EVENTS):
        path.write_bytes(path.read_bytes()[:-40])
        assert_named(path, "truncated")


def test_dsec(tmp_path):
    path = write_dsec(tmp_path / "events.h5", LONG, chunks=(4096,), **hdf5plugin.Blosc("zstd", 1))
    expected = LONG.copy()
    expected["t"] += EPOCH
    assert_events(io.read_events(path), expected)
    start, stop = expected["t"][[30_000, 31_500]]
    assert_events(io.read_events(path, start=start, stop=stop), expected[30_000:31_500])
    assert io.sensor_size(path) is None


def test_hdf5_of_two_cameras(tmp_path):
    with h5py.File(path := tmp_path / "a.hdf5", "w") as file:
        for side, count in ("left", 300), ("right", 30):
            for field in "xytp":
                file[f"{side}/{field}s"] = EVENTS[field][:count]
        file.attrs.update(width=346, height=200)
    assert_named(path, "pass stream='left' or 'right'")
    assert_events(io.read_events(path, stream="/right"), EVENTS[:30])
    assert io.sensor_size(path, stream="left") == (346, 200)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (10**12,), "chunks": (1000,)}, "expands to more than"),
        ({"shape": (5000,), "chunks": (1000,)}, "not all was written"),
        ({"shape": (5000,)}, "not all was written"),
        ({"shape": (5000,), "external": "other.bin"}, "in other files"),
    ],
)
def test_hdf5_that_declares_more_than_it_holds(tmp_path, options, message):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for field in "xytp":
            file.create_dataset(field, dtype="u4", **options)
    assert_refused(message, io.read_events, tmp_path / "a.h5")


def test_a_fast_cameras_first_millisecond_is_not_taken_for_a_second(tmp_path):
    events = sample(20_000)
    events["t"] = np.arange(len(events)) // 25
    np.save(tmp_path / "a.npy", table("txyp", events) / [1000, 1, 1, 1])
    assert_named(tmp_path / "a.npy", "pass time_unit")
    assert_events(io.read_events(tmp_path / "a.npy", time_unit="ms"), events)
