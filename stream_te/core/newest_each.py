"""Windows of the newest N of each category."""

import numpy as np

from stream_te.columns.arrays import with_room
from stream_te.columns.compiled import Array, inlined, kernel
from stream_te.columns.dictionary import Dictionary
from stream_te.columns.text import sorts_before
from stream_te.core.layout import Layout
from stream_te.core.tape import OP, SLOT, write_ops

_LIST = np.dtype([("start", "i8"), ("length", "i4"), ("room", "i4")], align=True)


class NewestEach:
    """Keeps each category's slots in order, and turns changes of slots into changes of totals."""

    def __init__(self, layout: Layout, column: int) -> None:
        self.column = column
        self._layout = layout
        self._sizes = np.array(layout.each, np.int64)
        self._lists = np.zeros(0, _LIST)
        self._arena = np.zeros(64, SLOT)
        self._arena_used = 0

    def ops(
        self, slots: Array, slot_ends: Array, first_row: int, codes: Array, categories: int,
        id_codes: Array, ids: Dictionary,
    ) -> tuple[Array, Array]:  # fmt: skip
        """Ops and ends, as on a tape. The ledger's row 0 is `first_row` of `codes` and here."""
        self._lists = with_room(self._lists, len(self._lists), categories)
        ops = np.empty(2 * len(slots) * len(self._sizes) * self._layout.width, OP)
        marks = np.zeros(len(slots) + 1, np.int64)
        done = 0
        while done < len(slots):
            done, self._arena_used = _apply(
                slots, done, first_row, codes, self.column, id_codes, ids.data, ids.offsets,
                self._lists, self._arena, self._arena_used,
                self._sizes, self._layout.shared_lanes, self._layout.width, ops, marks,
            )  # fmt: skip
            if done < len(slots):
                self._arena = with_room(self._arena, self._arena_used, 2 * len(self._arena))
        return ops[: marks[-1]], marks[slot_ends]

    def rows_to_keep(self, forgotten: Array) -> Array:
        """Of the rows that the ledger is done with, those that a window may still hold."""
        rows, categories = self._entries()
        rows, categories = rows["row"], categories[forgotten[rows["row"]]]
        rows = rows[forgotten[rows]]
        newer = categories.searchsorted(categories, side="right") - 1 - np.arange(len(rows))
        kept: Array = rows[newer < self._sizes[-1]]
        return kept

    def renumber(self, numbers: Array) -> None:
        entries, categories = self._entries()
        entries["row"] = numbers[entries["row"]]
        stays = entries["row"] >= 0
        lengths = np.bincount(categories[stays], minlength=len(self._lists))
        self._lists["length"] = self._lists["room"] = lengths
        self._lists["start"] = np.cumsum(lengths) - lengths
        self._arena_used = int(lengths.sum())
        self._arena = with_room(entries[stays], self._arena_used, self._arena_used + 64)

    def _entries(self) -> tuple[Array, Array]:
        lengths = self._lists["length"]
        categories = np.repeat(np.arange(len(lengths)), lengths)
        shifts = self._lists["start"] - (np.cumsum(lengths) - lengths)
        return self._arena[np.arange(len(categories)) + shifts[categories]], categories


@inlined
def _position(
    entries: Array, place: int, row: int, id_codes: Array, ids: Array, offsets: Array
) -> int:
    low, high = 0, len(entries)
    if high and entries[high - 1].place < place:
        return high
    while low < high:
        middle = (low + high) // 2
        other = entries[middle]
        if other.place < place or (
            other.place == place and sorts_before(ids, offsets, id_codes[other.row], id_codes[row])
        ):
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _apply(
    slots: Array, done: int, first_row: int, codes: Array, column: int,
    id_codes: Array, ids: Array, offsets: Array, lists: Array, arena: Array, arena_used: int,
    sizes: Array, first_lane: int, width: int, ops: Array, marks: Array,
) -> tuple[int, int]:  # fmt: skip
    """Returns how many slots are done, which is fewer than all if the arena is full."""
    for index in range(done, len(slots)):
        slot = slots[index]
        row, sign = slot.row + first_row, slot.sign
        own = lists[codes[row, column]]
        if sign > 0 and own.length == own.room:
            room = 2 * own.room + 1
            if arena_used + room > len(arena):
                return index, arena_used
            for entry in range(own.length):
                arena[arena_used + entry] = arena[own.start + entry]
            own.start, own.room = arena_used, room
            arena_used += room
        entries = arena[own.start : own.start + own.room]
        at = _position(entries[: own.length], slot.place, row, id_codes, ids, offsets)
        if sign > 0:
            for entry in range(own.length, at, -1):
                entries[entry] = entries[entry - 1]
            entries[at] = slot
            entries[at].row = row
            own.length += 1
        used = marks[index]
        for window in range(len(sizes)):
            lane, oldest = first_lane + window, own.length - sizes[window]
            if at >= oldest:
                used = write_ops(ops, used, row, lane, sign * slot.n, sign * slot.s, width)
                if oldest > 0:
                    out = entries[oldest - 1]
                    used = write_ops(ops, used, out.row, lane, -sign * out.n, -sign * out.s, width)
        marks[index + 1] = used
        if sign < 0:
            own.length -= 1
            for entry in range(at, own.length):
                entries[entry] = entries[entry + 1]
    return len(slots), arena_used
