"""A vectorized tokenizer and number parser for text meshes."""

import codecs
import re
from typing import NoReturn

import numpy as np

_BLOCK = 1 << 15  # Words converted at once, so that the temporary arrays stay in the cache.
_MAX_DIGITS = 18  # Fewer than overflow an int64.
_MAX_WIDTH = 400  # printf("%f") needs 317 characters for the lowest double.

# Microsoft's C library prints 1.#INF, 1.#IND, 1.#QNAN and 1.#SNAN, and rounds their letters like digits.
_WINDOWS_TAIL = rb"(?:INF|IND|IO|J|[QS]NAN|[QS]NB|[QS]O|R|T)\d*(?:e[+-]\d+)?(?!\S)"
_COMMENT = re.compile(rb"#(?!(?<=1\.#)%s)[^\n]*" % _WINDOWS_TAIL, re.IGNORECASE)
_WINDOWS_NOT_FINITE = re.compile(rb"[+-]?(?:1\.#%s|1\.\$|nan\(\w*\))" % _WINDOWS_TAIL, re.IGNORECASE)


def clean_text(content: bytes) -> bytes:
    """Returns the text without `#` comments, and with every line ending in a line feed alone."""
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if (last := content.rfind(b"#")) >= 0:
        # Comments are mostly at the top, and the regular expression is slow on the rest.
        end = content.find(b"\n", last) + 1 or len(content)
        content = _COMMENT.sub(b"", content[:end]) + memoryview(content)[end:]
    if not content.isascii():
        content = content.replace(codecs.BOM_UTF8, b"").replace("\N{NO-BREAK SPACE}".encode(), b" ")
    content = content.removesuffix(b"\0")
    if (at := content.find(b"\0")) >= 0:
        line = len(content[: at + 1].splitlines())
        raise ValueError(f"line {line} is not ASCII or UTF-8 text")
    return content


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenates `arange(start, start + length)` for each start and length."""
    if len(lengths) and lengths.min() == lengths.max():
        return (starts[:, None] + np.arange(lengths[0])).ravel()
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


class Text:
    """Clean text from the byte `start` on, with its words numbered in order. Empty lines do not count.

    Attributes:
        chars: the bytes, followed by spaces.
        starts, ends: each word's range in `chars`.
        firsts: the number of each line's first word.
        counts: the number of words in each line.
    """

    def __init__(self, content: bytes, start: int = 0) -> None:
        self._content = content
        self.chars = np.frombuffer(b"".join([b" ", memoryview(content)[start:], b" " * _MAX_WIDTH]), np.uint8)
        self._offset = start - 1
        is_space = self.chars <= ord(" ")
        changes = np.flatnonzero(is_space[1:] != is_space[:-1])
        changes += 1
        self.starts, self.ends = changes[::2], changes[1::2]

        after_breaks = np.searchsorted(changes, np.flatnonzero(self.chars == ord("\n")), side="right") // 2
        bounds = np.concatenate([[0], after_breaks, [len(self.starts)]])
        counts = np.diff(bounds)
        self.firsts, self.counts = bounds[:-1][counts > 0], counts[counts > 0]

    def refuse(self, word: int, meaning: str) -> NoReturn:
        """Raises an error that quotes the word's line, and says what it should have held."""
        start = self._content.rfind(b"\n", 0, self.starts[word] + self._offset) + 1
        number = 1 + self._content.count(b"\n", 0, start) + self._content.count(b"\r", 0, start)
        line = self._content[start : start + 80].partition(b"\n")[0].decode(errors="replace")
        raise ValueError(f"line {number} should hold {meaning}, but is {' '.join(line.split())!r}")

    def require(self, holds: np.ndarray, words: np.ndarray, meaning: str) -> None:
        """Refuses the first of `words` for which `holds` is false."""
        if not holds.all():
            self.refuse(words[np.argmin(holds)], meaning)

    def positions(self, firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Returns the first three numbers of each run of `counts` words, as `[N, 3]`."""
        meaning = "three coordinates, with decimal points and spaces between"
        self.require(counts >= 3, firsts + counts - 1, meaning)
        return self.triples(firsts, meaning)

    def triples(self, firsts: np.ndarray, meaning: str = "three numbers") -> np.ndarray:
        """Returns each of the words `firsts` and the two after it, as `[N, 3]`."""
        return self.reals((firsts[:, None] + np.arange(3)).ravel(), meaning).reshape(-1, 3)

    def reals(self, words: np.ndarray, meaning: str) -> np.ndarray:
        """Returns the words as correctly rounded float64. Windows' NaNs and infinities all become NaN."""
        values = np.empty(len(words))
        for first in range(0, len(words), _BLOCK):
            block = words[first : first + _BLOCK]
            starts = self.starts[block]
            lengths = self.ends[block] - starts
            self.require(lengths <= _MAX_WIDTH, block, meaning)
            width = lengths.max()
            chars = np.lib.stride_tricks.sliding_window_view(self.chars, width)[starts]
            chars *= np.tri(width + 1, width, -1, np.uint8).take(lengths, axis=0)
            strings = chars.view(f"S{width}").ravel()
            try:
                values[first : first + _BLOCK] = strings
            except ValueError:
                pairs = zip(strings.tolist(), block.tolist(), strict=True)
                values[first : first + _BLOCK] = [self._real(text, word, meaning) for text, word in pairs]
        return values

    def integers(self, words: np.ndarray, meaning: str, stop: str = " ") -> np.ndarray:
        """Returns the words, each up to the character `stop`, as int64. `3.0` is an integer too."""
        values, is_plain = np.empty(len(words), np.int64), np.empty(len(words), bool)
        for first in range(0, len(words), _BLOCK):
            block = slice(first, first + _BLOCK)
            values[block], is_plain[block] = self.plain_integers(self.starts[words[block]], ord(stop))
        others = words[~is_plain]
        reals = self.reals(others, meaning)
        self.require((reals == np.rint(reals)) & (np.abs(reals) <= 2**53), others, meaning)
        values[~is_plain] = reals
        return values

    def plain_integers(self, starts: np.ndarray, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Horner's rule on all words at once. Also returns which were only digits, perhaps after a minus."""
        is_negative = self.chars[starts] == ord("-")
        starts = starts + is_negative
        values, lengths = np.zeros(len(starts), np.int64), np.zeros(len(starts), np.uint8)
        is_digit = np.ones(len(starts), bool)
        for place in range(_MAX_DIGITS):
            digits = self.chars[place:].take(starts) - np.uint8(ord("0"))
            is_digit &= digits < 10
            if not is_digit.any():
                break
            values *= 1 + np.uint8(9) * is_digit
            values += digits * is_digit
            lengths += is_digit
        following = self.chars[starts + lengths]
        np.negative(values, out=values, where=is_negative)
        return values, (lengths > 0) & ((following <= ord(" ")) | (following == stop))

    def _real(self, text: bytes, word: int, meaning: str) -> float:
        try:
            return float(text)
        except ValueError:
            return np.nan if _WINDOWS_NOT_FINITE.fullmatch(text) else self.refuse(word, meaning)
