"""The latest applications, in the order of their queries."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_te.columns.batches import NO_TIME
from stream_te.columns.compiled import Array, kernel
from stream_te.config.sections import Alerts

LOOKAHEAD = 16
"""Kernels may read this many entries past the last, to load their records early."""
_SPARE = 256


class Stretch(NamedTuple):
    """Entries `[start:stop]` of one block of time, to be judged.

    The baseline is the block that began at the number `block` and the one before, which began at
    `baseline`. `first` is the number of entry 0.
    """

    start: int
    stop: int
    first: int
    block: int
    baseline: int


# `clock` is the latest time so far. The others count entries back: to the first of those in a row
# with this time, to where the clock reached this time, and to the first within the slow span.
_ENTRY = np.dtype(
    [("time", "i8"), ("clock", "i8"), ("instant", "i4"), ("start", "i4"), ("reach", "i4")], True
)


class Recent:
    """Entry `i` has the number `first + i`, which stays as entries leave. 0 stands for never.

    The last axis of every array is the entry. Detectors keep their own arrays here too.
    """

    def __init__(self, settings: Alerts, features: int) -> None:
        self.slow, self._block_length = int(settings.slow), settings.baseline // 2
        self._kept_for = settings.slow + settings.quiet
        self.arrays: dict[str, Array] = {
            "entries": np.zeros(0, _ENTRY),
            "codes": np.zeros((features, 0), np.int32),
        }
        self.size = 0
        self.first = self.block = self.baseline = 1
        self._block_index = self.clock = NO_TIME

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    def track(self, name: str, tracks: int, kind: type) -> None:
        self.arrays[name] = np.zeros((tracks, 0), kind)

    @property
    def clocks(self) -> Array:
        return self["entries"]["clock"][: self.size]

    @property
    def block_end(self) -> int:
        return (self._block_index + 1) * self._block_length

    def first_at(self, clock: int) -> int:
        # NumPy's search would first copy the column.
        return bisect_left(self.clocks, clock)

    def reserve(self, count: int) -> None:
        if self.size + count + LOOKAHEAD > len(self["entries"]):
            self._make_room(count)

    def add(self, times: Array, rows: Array, codes: Array, columns: Array) -> slice:
        self.reserve(len(times))
        self.clock = enter(
            times, rows, codes, columns, self.size, self.slow, self["entries"], self["codes"]
        )
        self.size += len(times)
        return slice(self.size - len(times), self.size)

    def stretches(self, added: slice) -> Iterator[tuple[Stretch, int]]:
        """New entries cut at the ends of blocks, each with how many blocks begin after it."""
        start = added.start
        while self.clock >= self.block_end:
            stop = self.first_at(self.block_end)
            passed = int(self.clocks[stop]) // self._block_length - self._block_index
            yield Stretch(start, stop, self.first, self.block, self.baseline), passed
            self.baseline = self.block if passed == 1 else self.first + stop
            self.block, self._block_index = self.first + stop, self._block_index + passed
            start = stop
        yield Stretch(start, self.size, self.first, self.block, self.baseline), 0

    def renumber(self) -> int:
        """Start the numbers anew, so that they fit 32 bits. Returns by how much they fell."""
        fall = min(self.first, self.baseline) - 1
        self.first, self.block, self.baseline = (
            number - fall for number in (self.first, self.block, self.baseline)
        )
        return fall

    def _make_room(self, count: int) -> None:
        gone = self.first_at(self.clock - self._kept_for)
        size = self.size - gone
        room = size + size // 2 + count + _SPARE
        for name, old in self.arrays.items():
            fits = room <= old.shape[-1] <= 2 * room
            new = old if fits else np.empty((*old.shape[:-1], room + count // 8), old.dtype)
            new[..., :size] = old[..., gone : self.size]
            self.arrays[name] = new
        self.first, self.size = self.first + gone, size


@kernel
def enter(
    times: Array, rows: Array, row_codes: Array, columns: Array, size: int, slow: int,
    entries: Array, codes: Array,
) -> int:  # fmt: skip
    clock = previous = NO_TIME
    oldest = instant = 0
    if size:
        last = entries[size - 1]
        clock, previous, instant, oldest = (
            last.clock,
            last.time,
            last.instant,
            size - 1 - last.reach,
        )
    for index in range(len(times)):
        at, time = size + index, times[index]
        start, clock = (at if time > clock else -1), max(clock, time)
        instant, previous = (instant + 1 if time == previous else 0), time
        entry = entries[at]
        entry.time, entry.clock = time, clock
        while entries[oldest].clock < clock - slow:
            oldest += 1
        if instant:
            start = at - 1 - entries[at - 1].start
        elif time < clock - slow:
            start = oldest - 1
        elif start < 0:
            start, high = oldest, at
            while start < high:
                middle = (start + high) // 2
                start, high = (
                    (middle + 1, high) if entries[middle].clock < time else (start, middle)
                )
        entry.instant, entry.start, entry.reach = instant, at - start, at - oldest
    for feature in range(len(columns)):
        own, column = codes[feature, size:], row_codes[:, columns[feature]]
        for index in range(len(rows)):
            own[index] = column[np.uint32(rows[index])]
    return clock
