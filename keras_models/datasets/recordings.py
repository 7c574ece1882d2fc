"""Event recordings in class folders. They are checked once, and then read as they are needed."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tf_spline
from keras_models.datasets.class_folders import ClassFolders, class_folders
from keras_models.datasets.files import data_files
from keras_models.progress import map_in_threads
from tf_spline.storage import digest


class Summary(NamedTuple):
    digest: str
    size: tuple[int, int]  # The width and the height that hold its events.


@dataclasses.dataclass(frozen=True)
class Recordings:
    folders: ClassFolders
    summaries: list[Summary]

    def sensor_size(self, rows: np.ndarray) -> list[int]:
        return np.max([self.summaries[row].size for row in rows], axis=0).tolist()


def sorted_rows(events: np.ndarray) -> np.ndarray:
    """Returns rows `(x, y, t, p)`, sorted by time, since a camera's timestamps may step back a little."""
    rows = tf_spline.data.event_rows(events)
    times = rows[:, 2]
    return rows[np.argsort(times, kind="stable")] if (times[1:] < times[:-1]).any() else rows


def read_recording(file: Path) -> np.ndarray:
    """Returns a file's `sorted_rows`."""
    events = tf_spline.io.read_events(file)
    if len(events) == 0:
        raise ValueError(f"{file} holds no events.")
    return sorted_rows(events)


def recording_files(files: list[Path], source: Path) -> list[Path]:
    if found := list(filter(tf_spline.io.is_event_file, files)):
        return found
    raise ValueError(f"{source} holds no event recording: {', '.join(tf_spline.io.EVENT_SUFFIXES)}.")


@contextlib.contextmanager
def recording_folder(path: Path) -> Iterator[Recordings]:
    """Yields the checked recordings. An archive stays unpacked for the length of the `with` block."""
    with data_files(path) as files:
        folders = class_folders(recording_files(files, path), path)
        yield Recordings(folders, map_in_threads(_summarise, folders.files, "Checking recordings"))


def _summarise(file: Path) -> Summary:
    events = read_recording(file)
    events[:, 2] -= events[0, 2]
    return Summary(digest(events), (int(events[:, 0].max()) + 1, int(events[:, 1].max()) + 1))
