"""One spelling for each category, id and label."""

from collections.abc import Iterable, Sequence

import numpy as np

from stream_te.columns.batches import NO_ROWS
from stream_te.columns.compiled import Array, inlined, kernel, unsigned
from stream_te.columns.text import SLACK, Text, cell_at, copy_bytes, hash_bytes
from stream_te.formats.cells import cell_text
from stream_te.formats.letters import LETTERS, folded, learn_letters, spell_letters

# In every mode blank becomes empty, and a whole number loses its ".0".
EXACT, TRIM, FOLD = range(3)
LONGEST = 1024
"""Bytes in a category or an id."""

_WIDE, _TOO_LONG = 1, 2
_SAMPLE = 5_000
_NIL, _BYTE = np.uint8(0), np.uint8(255)
_SPELLED_ALREADY = np.zeros((2, 0), np.uint32)


def respell(blocks: Sequence[Text], height: int, modes: Array) -> tuple[Text, Array]:
    """Columns laid end to end, each in its mode, and the cells that were too long (now empty)."""
    text, marks, seen = _respell_blocks(blocks, height, modes, LETTERS)
    wide = np.flatnonzero(marks == _WIDE) if seen & _WIDE else NO_ROWS
    if len(wide) > _SAMPLE and learn_letters(text.take(wide[:: len(wide) // _SAMPLE]).to_list()):
        text, marks, seen = _respell_blocks(blocks, height, modes, LETTERS)
    too_long = np.flatnonzero(marks == _TOO_LONG) if seen & _TOO_LONG else NO_ROWS
    if seen & _WIDE:
        parts, order = [text], np.arange(len(text))
        cell_modes = np.repeat(modes, height)
        for mode in np.unique(modes):
            wide = np.flatnonzero((marks == _WIDE) & (cell_modes == mode))
            distinct, indexes = text.take(wide).distinct()
            learn_letters(distinct)
            order[wide] = sum(map(len, parts)) + indexes
            parts.append(Text.of([_respell_unicode(cell, mode) for cell in distinct]))
        spelled = Text.concat(parts).take(order)
        text, _, _ = _respell_blocks([spelled], height, modes, _SPELLED_ALREADY, 2**31)
    return text, too_long


def respell_values(values: Iterable[object], mode: int) -> list[str]:
    """Values from the settings, spelled as the same values in the input would be."""
    cells = Text.of([cell_text(value) for value in values])
    return respell([cells], len(cells), np.array([mode]))[0].to_list()


def digests(text: Text, height: int) -> Array:
    """A hash of each row of columns laid end to end."""
    hashes = np.zeros(height, np.uint64)
    digest_rows(text.data, text.offsets, hashes)
    return hashes


def _respell_unicode(cell: str, mode: int) -> str:
    cell = folded(cell) if mode == FOLD else cell
    return cell if mode == EXACT and cell.strip() else cell.strip()


def _respell_blocks(
    blocks: Sequence[Text], height: int, modes: Array, letters: Array, longest: int = LONGEST
) -> tuple[Text, Array, int]:
    cells = height * len(modes)
    data = np.empty(sum(block.byte_count for block in blocks) + SLACK, np.uint8)
    offsets, marks = np.empty(cells + 1, np.int64), np.zeros(cells, np.uint8)
    offsets[0] = done = seen = 0
    for block in blocks if height else ():
        seen |= respell_cells(
            block.data, block.offsets, height, modes[done // height :], letters, longest,
            data, offsets[done:], marks[done:],
        )  # fmt: skip
        done += len(block)
    return Text(data[: offsets[-1]], offsets), marks, seen


@inlined
def _is_space(byte: int) -> bool:
    return byte <= 32 and (byte >= 28 or 9 <= byte <= 13)


@inlined
def _trimmed(data: Array, start: int, stop: int) -> tuple[int, int]:
    while start < stop and _is_space(data[unsigned(start)]):
        start += 1
    while start < stop and _is_space(data[unsigned(stop - 1)]):
        stop -= 1
    return start, stop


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


@inlined
def _survey(data: Array, offsets: Array) -> tuple[bool, bool, bool, int]:
    """Whether any cell has a space, a point, or more than ASCII; and the longest one's length."""
    text, lowest, highest, points, longest = data[offsets[0] : offsets[-1]], _BYTE, _NIL, _NIL, 0
    for at in range(len(text)):
        lowest, highest = min(lowest, text[at]), max(highest, text[at])
        points = max(points, np.uint8(text[at] == 46))
    for cell in range(len(offsets) - 1):
        start, stop = cell_at(offsets, cell)
        longest = max(longest, stop - start)
    return bool(lowest <= 32), bool(points), bool(highest > 127), longest


@kernel
def respell_cells(
    data: Array, offsets: Array, height: int, modes: Array, letters: Array, longest: int,
    out: Array, out_offsets: Array, marks: Array,
) -> int:  # fmt: skip
    """Append columns from `out_offsets[0]` on. Marks the cells left undone, and returns all marks."""
    seen = 0
    for column in range((len(offsets) - 1) // height):
        first, mode = column * height, modes[column]
        bounds, ends = offsets[first : first + height + 1], out_offsets[first : first + height + 1]
        spaces, points, wide, length = _survey(data, bounds)
        written, size = out[ends[0] :], ends[0]
        if spaces or points or wide or length > longest:
            known = letters[1 if mode == FOLD else 0]
            for cell in range(height):
                start, stop = _trimmed(data, *cell_at(bounds, cell))
                if mode == EXACT and start < stop:
                    start, stop = cell_at(bounds, cell)
                mark = _TOO_LONG if stop - start > longest else 0
                end = size if mark else -1
                if wide and len(known) and not mark:
                    end = spell_letters(data, start, stop, known, out, size)
                    mark = _WIDE if end < 0 else 0
                if end < 0:
                    end = copy_bytes(data, start, stop, out, size)
                size = _without_point_zero(out, size, end) if points | wide and end > size else end
                ends[unsigned(cell + 1)], marks[unsigned(first + cell)] = size, mark
                seen |= mark
        else:
            text, shift = data[bounds[0] : bounds[-1]], size - bounds[0]
            for at in range(len(text)):
                written[at] = text[at]
            for cell in range(height + 1):
                ends[cell] = bounds[cell] + shift
        for at in range(ends[-1] - ends[0] if mode == FOLD else 0):
            written[at] |= np.uint8(32 if 65 <= written[at] <= 90 else 0)
    return seen


@kernel
def digest_rows(data: Array, offsets: Array, hashes: Array) -> None:
    for first in range(0, len(offsets) - 1, max(len(hashes), 1)):
        for row in range(len(hashes)):
            start, stop = cell_at(offsets, first + row)
            hashes[row] = hash_bytes(data, start, stop, hashes[row])
