"""Optional libraries, which are imported where they are used."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around imports: names the package's extra that installs them, if they are missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(f'{error}. To get it: pip install "tf-spline[{extra}]"') from error
