"""Optional libraries, which are imported where they are used."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turns a failed import within the block into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(f'{error}. To get it: pip install "tf-spline[{extra}]"') from error
