"""Rows in order of a time."""

import numpy as np
import polars as pl

from stream_te.columns.arrays import with_room
from stream_te.columns.batches import NO_ROWS
from stream_te.columns.compiled import Array, kernel
from stream_te.core.store import Store, precedes


class Timeline:
    """Entries `[start:size]` are in order; `[size:end]` are added and wait for `settle`.

    Ties go by id if `by_id`, which only last-N windows need, and stay as added if `stable`.
    """

    def __init__(self, store: Store, *, by_id: bool = False, stable: bool = False) -> None:
        self._store = store
        self.by_id, self._stable = by_id, stable
        self.times = np.zeros(0, np.int64)
        self.rows = np.zeros(0, np.int32)
        self.start = self.size = self.end = 0

    def __len__(self) -> int:
        return self.end - self.start

    def reserve(self, count: int) -> None:
        if self.end + count <= len(self.times):
            return
        live = slice(self.start, self.end)
        self.size, self.end, self.start = self.size - self.start, len(self), 0
        self.times = with_room(self.times[live], self.end, self.end + count + 64)
        self.rows = with_room(self.rows[live], self.end, self.end + count + 64)

    def add(self, times: Array, rows: Array) -> None:
        self.reserve(len(rows))
        added = slice(self.end, self.end + len(rows))
        self.times[added], self.rows[added], self.end = times, rows, added.stop

    def settle(self) -> Array:
        """Put added entries in order. Returns the old positions that they were put before."""
        if self.size == self.end:
            return NO_ROWS
        store = self._store
        ids = (store.details, store.ids.data, store.ids.offsets)
        if in_order(
            self.times, self.rows, max(self.size, self.start + 1), self.end, self.by_id, *ids
        ):
            self.size = self.end
            return NO_ROWS
        times, rows = self.times[self.size : self.end], self.rows[self.size : self.end]
        order = np.argsort(times, stable=self._stable)
        ordered = times[order]
        if self.by_id and (ordered[1:] == ordered[:-1]).any():
            keys = pl.DataFrame({"time": times, "id": store.ids_of(rows).to_series()})
            order = keys.select(pl.arg_sort_by("time", "id")).to_series().to_numpy()
        if self.start == self.size:
            times[:], rows[:], self.size = ordered, rows[order], self.end
            return NO_ROWS
        places = np.empty(len(order), np.int64)
        _merge(
            self.times, self.rows, self.start, self.size, ordered, rows[order], places,
            self.by_id, *ids,
        )  # fmt: skip
        self.size = self.end
        return places

    def rows_before(self, time: int) -> Array:
        self.settle()
        count = self.times[self.start : self.size].searchsorted(time)
        return self.rows[self.start : self.start + count]

    def pop(self, count: int) -> Array:
        self.start += count
        return self.rows[self.start - count : self.start].astype(np.int64)

    def renumber(self, numbers: Array) -> Array:
        """Give rows their new numbers and drop those at -1. Returns which entries stay."""
        rows = numbers[self.rows[self.start : self.size]]
        stays: Array = rows >= 0
        self.times, self.rows = self.times[self.start : self.size][stays], rows[stays]
        self.start, self.size, self.end = 0, len(self.rows), len(self.rows)
        return stays


@kernel
def in_order(
    times: Array, rows: Array, start: int, end: int,
    by_id: bool, details: Array, ids: Array, offsets: Array,
) -> bool:  # fmt: skip
    for at in range(start, end):
        if (by_id or times[at] != times[at - 1]) and precedes(
            times[at], rows[at], times[at - 1], rows[at - 1], details, ids, offsets
        ):
            return False
    return True


@kernel
def _merge(
    times: Array, rows: Array, start: int, size: int, new_times: Array, new_rows: Array,
    places: Array, by_id: bool, details: Array, ids: Array, offsets: Array,
) -> None:  # fmt: skip
    for index in range(len(new_times) - 1, -1, -1):
        time, row = new_times[index], new_rows[index]
        while (
            size > start
            and (by_id or time != times[size - 1])
            and precedes(time, row, times[size - 1], rows[size - 1], details, ids, offsets)
        ):
            times[size + index], rows[size + index] = times[size - 1], rows[size - 1]
            size -= 1
        times[size + index], rows[size + index], places[index] = time, row, size
