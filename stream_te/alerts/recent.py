"""The latest applications, in the order of their queries."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_te.columns.batches import NO_TIME
from stream_te.columns.compiled import Array, kernel
from stream_te.config.sections import Alerts

_SPARE = 256


class Stretch(NamedTuple):
    """Entries `[start:stop]` of one block of time, to be judged.

    Applications at one instant must not see each other, so each is counted only once the time
    has changed. Those from `pending` on still wait for that. If the stretch `ends_block`, they
    wait no further. The baseline is the block that began at the number `block` and the one
    before, which began at `baseline`.
    """

    pending: int
    start: int
    stop: int
    ends_block: bool
    first: int
    block: int
    baseline: int


class Recent:
    """Entry `i` has the number `first + i`, which stays as entries leave. 0 stands for never.

    The last axis of every array is the entry. `clocks` is the latest time so far. `starts` is how
    many entries back the clock reached an entry's own time, and `reaches` how many lie within the
    slow span. Detectors keep their own arrays in `arrays`.
    """

    def __init__(self, settings: Alerts, features: int) -> None:
        self._slow, self._block_length = int(settings.slow), settings.baseline // 2
        self._kept_for = settings.slow + settings.quiet
        self.arrays: dict[str, Array] = {
            "times": np.zeros(0, np.int64),
            "clocks": np.zeros(0, np.int64),
            "starts": np.zeros(0, np.int32),
            "reaches": np.zeros(0, np.int32),
            "codes": np.zeros((features, 0), np.int32),
        }
        self.size = self._pending = 0
        self.first = self._block = self.baseline = 1
        self._block_index = self.clock = NO_TIME

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    def track(self, name: str, tracks: int, kind: type) -> None:
        self.arrays[name] = np.zeros((tracks, 0), kind)

    def add(self, times: Array, rows: Array, codes: Array, columns: Array) -> slice:
        if self.size + len(times) > len(self["times"]):
            self._make_room(len(times))
        _enter(
            times, rows, codes, columns, self.size, self._slow,
            self["times"], self["clocks"], self["starts"], self["reaches"], self["codes"],
        )  # fmt: skip
        added = slice(self.size, self.size + len(times))
        self.size, self.clock = added.stop, int(self["clocks"][added.stop - 1])
        return added

    def stretches(self, added: slice) -> Iterator[tuple[Stretch, int]]:
        """New entries cut at the ends of blocks, each with how many blocks begin after it."""
        start, clocks, times = added.start, self["clocks"][: self.size], self["times"]
        while True:
            stop, passed = self.size, 0
            if self.clock // self._block_length != self._block_index:
                end = max((self._block_index + 1) * self._block_length, NO_TIME)
                stop = int(clocks.searchsorted(end))
                passed = int(clocks[stop]) // self._block_length - self._block_index
            numbers = (self.first, self._block, self.baseline)
            yield Stretch(self._pending, start, stop, passed > 0, *numbers), passed
            if not passed:
                break
            self.baseline = self._block if passed == 1 else self.first + stop
            self._block, self._block_index = self.first + stop, self._block_index + passed
            self._pending = start = stop
        after = max(start - 1, 0)
        changes = (times[after : stop - 1] != times[stop - 1]).nonzero()[0]
        if len(changes):
            self._pending = after + int(changes[-1]) + 1

    def renumber(self) -> int:
        """Start the numbers anew, so that they fit 32 bits. Returns by how much they fell."""
        fall = min(self.first, self.baseline) - 1
        self.first, self._block, self.baseline = (
            number - fall for number in (self.first, self._block, self.baseline)
        )
        return fall

    def _make_room(self, count: int) -> None:
        gone = int(self["clocks"][: self.size].searchsorted(self.clock - self._kept_for))
        size = self.size - gone
        room = size + size // 2 + count + _SPARE
        for name, old in self.arrays.items():
            fits = room <= old.shape[-1] <= 2 * room
            new = old if fits else np.empty((*old.shape[:-1], room + count // 8), old.dtype)
            new[..., :size] = old[..., gone : self.size]
            self.arrays[name] = new
        self.first, self.size, self._pending = self.first + gone, size, self._pending - gone


@kernel
def _enter(
    new_times: Array, rows: Array, row_codes: Array, columns: Array, size: int, slow: int,
    times: Array, clocks: Array, starts: Array, reaches: Array, codes: Array,
) -> None:  # fmt: skip
    clock = clocks[size - 1] if size else NO_TIME
    oldest = size - 1 - reaches[size - 1] if size else 0
    for index in range(len(new_times)):
        entry, time = size + index, new_times[index]
        start, clock = (entry if time > clock else -1), max(clock, time)
        times[entry], clocks[entry] = time, clock
        while clocks[oldest] < clock - slow:
            oldest += 1
        if time < clock - slow:
            start = oldest - 1
        elif start < 0:
            start, high = oldest, entry
            while start < high:
                middle = (start + high) // 2
                start, high = (middle + 1, high) if clocks[middle] < time else (start, middle)
        starts[entry], reaches[entry] = entry - start, entry - oldest
    for feature in range(len(columns)):
        column = columns[feature]
        for index in range(len(rows)):
            codes[feature, size + index] = row_codes[rows[index], column]
