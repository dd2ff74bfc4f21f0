"""The time of one record, mostly without the cost of reading a column."""

import numpy as np

from stream_te.columns.batches import NO_TIME
from stream_te.columns.text import Text
from stream_te.config import Config
from stream_te.config.spans import DAY, HOUR
from stream_te.formats.faults import Faults
from stream_te.formats.time_scanner import LOCAL, ZONED
from stream_te.formats.times import MICROS_IN, TimeReader

_MOST_KEPT = 10_000
_DIGITS_IN_A_TIME = 16


class SingleTimes:
    def __init__(self, config: Config, *, of_labels: bool) -> None:
        self._events, self._reader = config.events, TimeReader(config, of_labels=of_labels)
        self._offsets: dict[int, int | None] = {}
        self._remembered: dict[str, int] = {}

    def read(self, cell: str, kind: int, time: int, now: int) -> int:
        """When a cell that was scanned as `kind` and `time` is known; NO_TIME if blank or at fault."""
        if (plain := self._plain(cell, kind, time)) is not None:
            return plain if plain <= now + self._events.max_clock_skew else NO_TIME
        # What is not plain is mostly a date, and those repeat.
        if cell not in self._remembered:
            faults = Faults()
            known = self._reader.read(Text.of([cell]), now, faults)[1].item()
            if faults:
                return NO_TIME
            self._remembered = self._remembered if len(self._remembered) < _MOST_KEPT else {}
            self._remembered[cell] = known
        return self._remembered[cell]

    def _plain(self, cell: str, kind: int, time: int) -> int | None:
        """The instant, if it takes no more than a unit or an offset."""
        if self._reader.format:
            unit = MICROS_IN.get(self._reader.format)
            whole = len(cell) <= _DIGITS_IN_A_TIME and cell.isascii() and cell.isdigit()
            return int(cell) * unit if unit and whole else None
        if kind == ZONED:
            return time
        offset = self._offset_in(time // HOUR) if kind == LOCAL and time % DAY else None
        return None if offset is None else time - offset

    def _offset_in(self, hour: int) -> int | None:
        """How far the zone is ahead of UTC, unless that changes within this local hour."""
        if self._events.timezone == "UTC":
            return 0
        if hour not in self._offsets:
            ends = np.array([hour * HOUR + 1, (hour + 1) * HOUR - 1])
            instants = self._reader.in_zone(ends)
            first, last = (ends - instants).tolist()
            self._offsets = self._offsets if len(self._offsets) < _MOST_KEPT else {}
            self._offsets[hour] = first if first == last and NO_TIME not in instants else None
        return self._offsets[hour]
