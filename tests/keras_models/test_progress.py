import io
import sys

from tqdm import tqdm

from keras_models.progress import progress_bar


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_bar_is_erased_even_if_a_message_interrupts_short_work(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    for _ in progress_bar(range(2), "Working"):
        tqdm.write("A message", sys.stderr)
    *_, bar, blank, rest = terminal.getvalue().split("\r")
    assert "Working" in bar and blank.isspace() and not rest
