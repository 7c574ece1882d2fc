"""The files of a data set, whether it is a folder or a downloaded archive."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from keras_models.datasets.archives import unpack
from tf_spline.storage import digest


@contextlib.contextmanager
def data_files(path: Path | str) -> Iterator[list[Path]]:
    """Yields the files in a folder or in a tar or zip archive, at any depth, in name order.

    Hidden files, such as macOS's `._` files, are left out. An archive is unpacked to a
    temporary folder until the block ends, and a `ValueError` from the block names the archive instead.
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


def file_digest(file: Path) -> str:
    """What a run records of a training file, so that `evaluate` recognises it under any name."""
    return digest(file.read_bytes())[:16]


def one_per_pair(files: list[Path]) -> list[Path]:
    """An Analyze scan is two files. Leaves out each `.img` whose `.hdr` is there, gzipped or not."""
    names = [str(file).lower().removesuffix(".gz") for file in files]
    paired = {name.removesuffix(".hdr") + ".img" for name in names if name.endswith(".hdr")}
    return [file for file, name in zip(files, names, strict=True) if name not in paired]


def _visible_files(folder: Path, ancestors: tuple[Path, ...] = ()) -> list[Path]:
    """Unlike `rglob`, it follows symbolic links to folders, unless they form a cycle."""
    files, ancestors = [], (*ancestors, folder.resolve())
    for entry in folder.iterdir():
        if not (entry.name.startswith(".") or entry.name == "__MACOSX"):
            if not entry.is_dir():
                files.append(entry)
            elif entry.resolve() not in ancestors:
                files += _visible_files(entry, ancestors)
    return sorted(files, key=lambda file: (str(file).lower(), file))
