"""The files of a data set, whether it is a folder or a downloaded archive."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from keras_models.datasets.archives import unpack


@contextlib.contextmanager
def data_files(path: Path | str) -> Iterator[list[Path]]:
    """Yields the files in a folder or in a tar or zip archive, at any depth, in name order.

    Hidden files, such as the `._` twins that macOS adds, are left out. An archive is unpacked to a
    temporary folder for the length of the block, and a `ValueError` from the block names the archive instead.
    """
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"There is no folder or archive at {path}.")
    if path.is_dir():
        yield _visible_files(path)
        return
    with tempfile.TemporaryDirectory(prefix="tf-spline-") as folder:
        unpack(path, Path(folder))
        try:
            yield _visible_files(Path(folder))
        except ValueError as error:
            raise ValueError(str(error).replace(folder, str(path))) from error


def _visible_files(folder: Path) -> list[Path]:
    def walk(folder: Path, above: set[Path]) -> Iterator[Path]:
        """Unlike `rglob`, it enters linked folders, unless they lead in a circle."""
        for entry in folder.iterdir():
            if entry.name.startswith(".") or entry.name == "__MACOSX":
                continue
            if not entry.is_dir():
                yield entry
            elif entry.resolve() not in above:
                yield from walk(entry, above | {entry.resolve()})

    return sorted(walk(folder, {folder.resolve()}), key=lambda file: (str(file).lower(), file))
