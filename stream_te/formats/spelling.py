"""One spelling for each category, id and label."""

import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from stream_te.columns.batches import NO_ROWS
from stream_te.columns.compiled import Array, inlined, kernel, store_word
from stream_te.columns.text import SLACK, Text, hash_bytes, word_at
from stream_te.formats.cells import cell_text

# In every mode blank becomes empty, and a whole number loses its ".0".
EXACT, TRIM, FOLD = range(3)
LONGEST = 1024
"""Bytes in a category or an id."""

_WIDE, _TOO_LONG = 1, 2
_NO_BITS, _EACH_BYTE = np.uint64(0), np.uint64(0x0101010101010101)
_TOP_BITS = np.uint64(0x8080808080808080)


def respell(blocks: Sequence[Text], height: int, modes: Array) -> tuple[Text, Array]:
    """Columns laid end to end, each in its mode, and the cells that were too long (now empty)."""
    text, marks, seen = _respell_ascii(blocks, height, modes)
    too_long = np.flatnonzero(marks == _TOO_LONG) if seen & _TOO_LONG else NO_ROWS
    if seen & _WIDE:
        parts, order = [text], np.arange(len(text))
        cell_modes = np.repeat(modes, height)
        for mode in np.unique(modes):
            wide = np.flatnonzero((marks == _WIDE) & (cell_modes == mode))
            distinct, indexes = text.take(wide).distinct()
            order[wide] = sum(map(len, parts)) + indexes
            parts.append(Text.of([_respell_unicode(cell, mode) for cell in distinct]))
        text, _, _ = _respell_ascii([Text.concat(parts).take(order)], height, modes, 2**31)
    return text, too_long


def respell_values(values: Iterable[object], mode: int) -> list[str]:
    """Values from the settings, spelled as the same values in the input would be."""
    cells = Text.of([cell_text(value) for value in values])
    return respell([cells], len(cells), np.array([mode]))[0].to_list()


def digests(text: Text, height: int) -> Array:
    """A hash of each row of columns laid end to end."""
    hashes = np.zeros(height, np.uint64)
    _digest(text.data, text.offsets, hashes)
    return hashes


def _respell_unicode(cell: str, mode: int) -> str:
    if mode == FOLD:
        cell = unicodedata.normalize("NFKC", cell)
        if (folded := cell.casefold()) != cell:
            cell = unicodedata.normalize("NFKC", folded)
    return cell if mode == EXACT and cell.strip() else cell.strip()


def _respell_ascii(
    blocks: Sequence[Text], height: int, modes: Array, longest: int = LONGEST
) -> tuple[Text, Array, int]:
    cells = height * len(modes)
    data = np.empty(sum(len(block.data) for block in blocks) + SLACK, np.uint8)
    offsets, marks = np.empty(cells + 1, np.int64), np.empty(cells, np.uint8)
    offsets[0] = done = seen = 0
    for block in blocks if height else ():
        seen |= _respell(
            block.data, block.offsets, height, modes, longest, done, data, offsets, marks
        )
        done += len(block)
    return Text(data[: offsets[-1]], offsets), marks, seen


@inlined
def _is_space(byte: int) -> bool:
    return byte <= 32 and (byte >= 28 or 9 <= byte <= 13)


@inlined
def _between(word: np.uint64, low: int, high: int) -> np.uint64:
    """The top bit of each byte of a word that is ASCII and in this range."""
    ascii_part = word & ~_TOP_BITS
    from_low = ascii_part + _EACH_BYTE * np.uint64(128 - low)
    past_high = ascii_part + _EACH_BYTE * np.uint64(127 - high)
    return from_low & ~past_high & ~word & _TOP_BITS


@inlined
def _without_point_zero(data: Array, start: int, stop: int) -> int:
    point = stop - 1
    while point > start and data[point] == 48:
        point -= 1
    if data[point] != 46 or point == stop - 1:
        return stop
    first = start + (data[start] == 45)
    for at in range(first, point):
        if not 48 <= data[at] <= 57:
            return stop
    return point if point > first else stop


@kernel
def _respell(
    data: Array, offsets: Array, height: int, modes: Array, longest: int, done: int,
    out: Array, out_offsets: Array, marks: Array,
) -> int:  # fmt: skip
    size, seen = out_offsets[done], 0
    for first in range(0, len(offsets) - 1, height):
        mode = modes[(done + first) // height]
        for cell in range(first, first + height):
            start, stop = offsets[cell], offsets[cell + 1]
            while start < stop and _is_space(data[start]):
                start += 1
            while start < stop and _is_space(data[stop - 1]):
                stop -= 1
            if mode == EXACT and start < stop:
                start, stop = offsets[cell], offsets[cell + 1]
            mark, bits, point = 0, _NO_BITS, _NO_BITS
            if stop - start > longest:
                stop, mark = start, _TOO_LONG
            at = start
            while at < stop:
                word = word_at(data, at, stop)
                bits, point = bits | word, point | _between(word, 46, 46)
                capitals = _between(word, 65, 90) if mode == FOLD else _NO_BITS
                store_word(out, size + at - start, word | (capitals >> np.uint64(2)))
                at += 8
            size += (_without_point_zero(data, start, stop) if point else stop) - start
            mark |= _WIDE if bits & _TOP_BITS else 0
            out_offsets[done + cell + 1], marks[done + cell] = size, mark
            seen |= mark
    return seen


@kernel
def _digest(data: Array, offsets: Array, hashes: Array) -> None:
    for first in range(0, len(offsets) - 1, max(len(hashes), 1)):
        for row in range(len(hashes)):
            start, stop = offsets[first + row], offsets[first + row + 1]
            hashes[row] = hash_bytes(data, start, stop, hashes[row])
