"""A scan in the Analyze format is two files, which count as one."""

from collections.abc import Sequence
from pathlib import Path


def one_per_pair(files: Sequence[Path]) -> list[Path]:
    """Leaves out each `.img` whose `.hdr` is among `files`, in either letter case, gzipped or not."""
    names = [str(file).lower().removesuffix(".gz") for file in files]
    paired = {name.removesuffix(".hdr") + ".img" for name in names if name.endswith(".hdr")}
    return [file for file, name in zip(files, names, strict=True) if name not in paired]
