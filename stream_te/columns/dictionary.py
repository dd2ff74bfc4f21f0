"""Text to dense integer codes, in order of first appearance."""

import secrets

import numpy as np

from stream_te.columns.arrays import renumbering, with_room
from stream_te.columns.compiled import Array, inlined, kernel, prefetch, unsigned
from stream_te.columns.text import SLACK, Text, cell_at, copy_bytes, hash_bytes, word_at

_HALF = np.uint64(32)
_LOW = np.uint64(0xFFFFFFFF)
_COLUMN_STEP = np.uint64(0x9E3779B1)
_BLOCK = 256
_CELLS_AT_ONCE = 1 << 16
_EARLIEST = 100_000
FIRST_COLUMN = np.zeros(1, np.int64)

State = tuple[int, Array, Array, Array, Array]


class Dictionary:
    """A hash table that can serve several columns: equal text in two of them gets two codes.

    >>> Dictionary().codes(Text.of(["b", "a", "b"])).tolist()
    [0, 1, 0]
    """

    def __init__(self) -> None:
        self.size = 0
        self.data = np.zeros(256, np.uint8)
        self.offsets = np.zeros(64, np.int64)
        # A slot holds 32 bits of hash and the code plus one, so growing never reads the text.
        self._slots = np.zeros(64, np.uint64)
        # Applicants choose some of the text. With a secret seed they cannot aim at one slot.
        self._seed = secrets.randbits(63)

    @property
    def state(self) -> State:
        """For `fill_codes`, until the next `reserve` or `retain`."""
        return self._seed, self._slots, self.data, self.offsets, np.empty((2, _BLOCK), np.int64)

    def text(self) -> Text:
        return Text(self.data[:], self.offsets[: self.size + 1])

    def codes(self, cells: Text, rows: Array | None = None, *, add: bool = True) -> Array:
        """The code of each cell, or of those at `rows`. Without `add`, unknown text gives -1."""
        rows = np.arange(len(cells)) if rows is None else rows
        codes = np.empty((len(rows), 1), np.int32)
        self.fill(codes, cells, len(cells), FIRST_COLUMN, rows, add=add)
        return codes[:, 0]

    def fill(
        self, codes: Array, cells: Text, height: int, columns: Array, rows: Array, *, add: bool
    ) -> None:
        """Set `codes[i, j]` from row `rows[i]` of column `columns[j]`, laid end to end in `cells`."""
        # In parts, since room is made as if every cell were new.
        step = max(_CELLS_AT_ONCE // len(columns), 1)
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            if add:
                self.reserve(len(part) * len(columns), cells.byte_count)
            self.size = fill_codes(
                cells.data, cells.offsets, height, columns, part, codes[start:],
                add, self.size, self.state,
            )  # fmt: skip

    def reserve(self, entries: int, byte_count: int) -> None:
        needed, used_bytes = self.size + entries, int(self.offsets[self.size])
        self.offsets = with_room(self.offsets, self.size + 1, needed + 1)
        self.data = with_room(self.data, used_bytes, used_bytes + byte_count + SLACK)
        if 3 * needed > 2 * len(self._slots):
            self._rehash(self._slots, max(needed, 5 * self.size // 3))

    def freeze(self) -> None:
        """Keep the text, and give up the means to look any up."""
        del self._slots

    def retain(self, keep: Array) -> Array:
        """Drop the entries not kept, and return the new code of each old one."""
        numbers = renumbering(keep)
        kept = self.text().take(np.flatnonzero(keep))
        self.size, self.data, self.offsets = len(kept), kept.data.copy(), kept.offsets.copy()
        slots = self._slots[self._slots != 0]
        codes = numbers[(slots & _LOW).astype(np.int64) - 1]
        self._rehash(
            ((slots & ~_LOW) | (codes + 1).astype(np.uint64))[codes >= 0], 5 * self.size // 4
        )
        return numbers

    def _rehash(self, slots: Array, entries: int) -> None:
        self._slots = with_room(np.zeros(0, np.uint64), 0, 8 * entries // 5 + 64)
        _reinsert(slots, self._slots)


@inlined
def _home(tag: np.uint64, slots: Array) -> int:
    return int(np.int64((tag * np.uint64(len(slots))) >> _HALF))


@inlined
def _after(place: int, slots: Array) -> int:
    return place + 1 if place + 1 < len(slots) else 0


@inlined
def _same(left: Array, start: int, stop: int, right: Array, begin: int, end: int) -> bool:
    if stop - start != end - begin:
        return False
    while start < stop:
        if word_at(left, start, stop) != word_at(right, begin, end):
            return False
        start += 8
        begin += 8
    return True


@kernel
def _reinsert(old: Array, slots: Array) -> None:
    # Frequent text tends to come first, so the earliest entries get the first pick of slots.
    for low, high in ((1, _EARLIEST), (_EARLIEST, 2**32)):
        for slot in old:
            if low <= np.int64(slot & _LOW) < high:
                place = _home(slot >> _HALF, slots)
                while slots[place]:
                    place = _after(place, slots)
                slots[place] = slot


@inlined
def _probe(slots: Array, tag: np.uint64, place: int) -> int:
    """The first slot from `place` on that is empty or has this tag."""
    while slots[unsigned(place)] and slots[unsigned(place)] >> _HALF != tag:
        place = _after(place, slots)
    return place


@kernel
def fill_codes(
    data: Array, offsets: Array, height: int, columns: Array, rows: Array, codes: Array,
    add: bool, size: int, state: State,
) -> int:  # fmt: skip
    """See `Dictionary.fill`. Each pass over a block starts loading what the next one needs."""
    seed, slots, kept, kept_offsets, work = state
    tags, places = work[0], work[1]
    for column in range(len(columns)):
        bounds = offsets[columns[column] * height :]
        # Equal text has another tag in each column, so the tag and the text identify an entry.
        salt = np.uint64(column) * _COLUMN_STEP
        for block in range(0, len(rows), _BLOCK):
            own, found = rows[block : block + _BLOCK], codes[block:, column]
            for index in range(len(own)):
                start, stop = cell_at(bounds, own[index])
                tag = ((hash_bytes(data, start, stop, np.uint64(seed)) >> _HALF) + salt) & _LOW
                tags[index] = tag
                prefetch(slots, _home(tag, slots))
            for index in range(len(own)):
                tag = np.uint64(tags[index])
                places[index] = place = _probe(slots, tag, _home(tag, slots))
                found[index] = entry = int(np.int64(slots[unsigned(place)] & _LOW))
                prefetch(kept_offsets, entry)
            for index in range(len(own)):
                prefetch(kept, kept_offsets[unsigned(found[index])] - 1)
            for index in range(len(own)):
                start, stop = cell_at(bounds, own[index])
                tag, place, code = np.uint64(tags[index]), places[index], found[index] - 1
                if code < 0:  # an earlier cell of this block may have taken the slot
                    place = _probe(slots, tag, place)
                    code = np.int64(slots[unsigned(place)] & _LOW) - 1
                while code >= 0 and not _same(
                    data, start, stop, kept, *cell_at(kept_offsets, code)
                ):
                    place = _probe(slots, tag, _after(place, slots))
                    code = np.int64(slots[unsigned(place)] & _LOW) - 1
                if code < 0 and add:
                    code, size = size, size + 1
                    kept_offsets[size] = copy_bytes(data, start, stop, kept, kept_offsets[code])
                    slots[unsigned(place)] = (tag << _HALF) | np.uint64(size)
                found[index] = code
    return size
