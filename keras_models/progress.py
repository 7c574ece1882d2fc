"""Progress bars with the time left. In a log file, they become a line every half minute."""

import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from etils import epy
from tqdm import tqdm

with epy.lazy_imports():
    import joblib

_LOG_INTERVAL = 30  # Seconds.
_COUNTS = "{n:,}/{total:,}, {remaining} left{postfix}"

log = logging.getLogger(__name__)


def progress_bar(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """Wraps `items`, or counts calls of `update` up to the option `total`."""
    if sys.stderr.isatty():
        options |= {"bar_format": "{l_bar}{bar}| " + _COUNTS, "dynamic_ncols": True}
    else:
        options |= {"bar_format": "{desc}: " + _COUNTS, "file": _LogLines(), "position": 0}
        options |= {"delay": _LOG_INTERVAL, "mininterval": _LOG_INTERVAL, "maxinterval": _LOG_INTERVAL}
    return tqdm(items, description, leave=False, **options)


def map_in_threads(function: Callable, items: Sequence, description: str, workers: int | None = None) -> list:
    """Returns the results in order. After an error or Ctrl-C, only the calls under way are finished."""
    pool = ThreadPoolExecutor(workers or joblib.cpu_count())
    try:
        return list(progress_bar(pool.map(function, items), description, total=len(items)))
    finally:
        pool.shutdown(cancel_futures=True)


class _LogLines:
    def write(self, text: str) -> None:
        if line := text.strip():
            log.info(line)
