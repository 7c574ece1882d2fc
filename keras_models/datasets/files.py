"""The files of a data set, whether it is a folder or a downloaded archive."""

import contextlib
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError)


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
        _unpack(path, folder)
        try:
            yield _visible_files(Path(folder))
        except ValueError as error:
            raise ValueError(str(error).replace(folder, str(path))) from error


def _unpack(archive: Path, folder: str) -> None:
    try:
        if tarfile.is_tarfile(archive):
            _unpack_tar(archive, Path(folder))
        elif zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)  # This strips ".." and roots from names, and makes no links.
        else:
            raise ValueError(f"{archive} is neither a folder nor a complete tar or zip archive.")
    except _DAMAGED as error:
        raise ValueError(f"Cannot unpack {archive}: {error}") from None


def _unpack_tar(archive: Path, folder: Path) -> None:
    """Writes plain files only, so no link can lead out. Debian 12's Python lacks tarfile's own filters."""
    with tarfile.open(archive) as tar:
        for member in tar:
            target = (folder / member.name).resolve()
            if not target.is_relative_to(folder.resolve()):
                raise tarfile.ExtractError(f"{member.name} would lie outside the archive's folder")
            try:
                content = tar.extractfile(member)  # For a link, this is the member that it points to.
            except KeyError:
                raise tarfile.ExtractError(f"{member.name} links to a file outside the archive") from None
            if content is not None:
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
        # tarfile may take damage for the archive's end. Reading on tests the checksum.
        while tar.fileobj.read(1 << 20):
            pass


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
