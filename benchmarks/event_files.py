"""Times `read_events` on recordings, beside whichever other libraries for their formats are installed."""

import argparse
import functools
import importlib
import importlib.util
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np

from tf_spline import io

Case = tuple[str, Callable[[], Any]]


def _dv(dv: Any, path: Path) -> np.ndarray:
    recording = dv.io.MonoCameraRecording(str(path))
    return np.concatenate([batch.numpy() for batch in iter(recording.getNextEventBatch, None)])


def _h5py(_: Any, path: Path) -> list[np.ndarray]:
    with h5py.File(path) as file:
        return [file["events"][field][:] for field in "xytp"]


# A library's module, the formats that it reads, and how it reads a whole file.
_LIBRARIES: list[tuple[str, tuple[str, ...], Callable[[Any, Path], Any]]] = [
    (
        "aedat",
        ("aedat4",),
        lambda aedat, path: np.concatenate(
            [each["events"] for each in aedat.Decoder(path) if "events" in each]
        ),
    ),
    ("dv_processing", ("aedat4",), _dv),
    ("evt3", ("evt3",), lambda evt3, path: evt3.decode_file(str(path))),
    ("expelliarmus", ("dat", "evt2", "evt3"), lambda library, path: library.Wizard(_format(path)).read(path)),
    (
        "faery",
        ("aedat4", "evt2", "evt3"),
        lambda faery, path: faery.events_stream_from_file(path).to_array(),
    ),
    ("h5py", ("h5",), _h5py),
    ("numpy", ("npy",), lambda _, path: np.load(path)),
    ("numpy", ("txt",), lambda _, path: np.loadtxt(path)),
]


def _format(path: Path) -> str:
    if path.suffix != ".raw":
        return path.suffix[1:]
    with path.open("rb") as file:
        return "evt3" if b"evt3" in file.read(1000).lower().replace(b" ", b"") else "evt2"


def tables(events: np.ndarray, folder: Path) -> list[Path]:
    """Saves the events as NumPy's file, as DSEC's HDF5, and as text with seconds."""
    np.save(folder / "copy.npy", events)
    columns = {"t": events["t"] - events["t"][0]} | {field: events[field] for field in "xyp"}
    with h5py.File(folder / "copy.h5", "w") as file:
        for (field, values), dtype in zip(columns.items(), ["u4", "u2", "u2", "u1"], strict=True):
            file.create_dataset(f"events/{field}", data=values.astype(dtype), **hdf5plugin.Blosc("zstd", 1))
    np.savetxt(folder / "copy.txt", np.stack(list(columns.values()), 1) * [1e-6, 1, 1, 1], "%.6f %d %d %d")
    return sorted(folder.iterdir())


def cases(path: Path) -> Iterator[Case]:
    yield "read_events", functools.partial(io.read_events, path)
    for module, formats, read in _LIBRARIES:
        if _format(path) in formats and importlib.util.find_spec(module):
            yield module, functools.partial(read, importlib.import_module(module), path)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.event_files", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="the first is also saved and timed as tables")
    parser.add_argument(
        "--repeats", type=int, default=5, help="the lowest time counts (default: %(default)s)"
    )
    args = parser.parse_args()
    print("| File | Events | Reader | CPU nanoseconds an event |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for path in (*args.files, *tables(io.read_events(args.files[0]), Path(folder))):
            count = len(io.read_events(path))
            for name, work in cases(path):
                seconds = min(timeit.repeat(work, timer=time.process_time, repeat=args.repeats, number=1))
                print(f"| {path.name} | {count:,} | {name} | {1e9 * seconds / count:.1f} |")


if __name__ == "__main__":
    main()
