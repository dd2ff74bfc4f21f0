"""The spelling of text beyond ASCII, and a table of it that kernels can use.

Most letters are spelled the same whatever stands beside them. The table learns those as they come,
and Python spells any cell that has another.
"""

import unicodedata
from collections.abc import Iterable

import numpy as np

from stream_te.columns.compiled import Array, inlined, store_word
from stream_te.columns.text import word_at

_PLANE = 1 << 16
_JOINING_JAMO = range(0x1160, 0x1200)

LETTERS = np.zeros((2, _PLANE), np.uint32)
"""By folding and code point: up to three bytes, and their count in the fourth. 0 is unknown."""
_considered = set(map(chr, range(128)))


def folded(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    lower = text.casefold()
    return text if lower == text else unicodedata.normalize("NFKC", lower)


def learn_letters(cells: Iterable[str]) -> bool:
    """Returns whether any was new."""
    new = set("".join(cells)) - _considered
    _considered.update(new)
    for letter in new:
        if ord(letter) < _PLANE and not _joins(letter) and not _joins(folded(letter)):
            for fold, spelled in enumerate((letter, folded(letter))):
                data = spelled.encode()
                # Spaces may need trimming, and the output has no room to grow.
                if len(data) <= len(letter.encode()) and not any(map(str.isspace, spelled)):
                    LETTERS[fold, ord(letter)] = int.from_bytes(data, "little") | len(data) << 24
    return bool(new)


def _joins(text: str) -> bool:
    """Whether normalising can tie the text's start to the letter before it."""
    first = unicodedata.normalize("NFKD", text)[0]
    return unicodedata.category(first)[0] == "M" or ord(first) in _JOINING_JAMO


@inlined
def spell_letters(data: Array, at: int, stop: int, letters: Array, out: Array, size: int) -> int:
    """Append a cell by one row of `LETTERS`. Returns the new size, or -1 at an unknown letter."""
    while at < stop:
        word = int(np.int64(word_at(data, at, stop)))
        first, second, third = word & 0xFF, word >> 8 & 0x3F, word >> 16 & 0x3F
        if first < 0x80:
            spelled, at = first | 1 << 24, at + 1
        elif first < 0xE0:
            spelled, at = letters[(first & 0x1F) << 6 | second], at + 2
        else:
            point = (first & 0x0F) << 12 | second << 6 | third
            spelled, at = letters[point] if first < 0xF0 else 0, at + 3
        if spelled == 0:
            return -1
        store_word(out, size, np.uint64(spelled))
        size += int(spelled >> 24)
    return size
