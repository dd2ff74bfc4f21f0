"""Flags for one application at a time, from a single call of the burst detector's kernels."""

from typing import Any

import numpy as np

from stream_te.alerts.bursts import scan_bursts
from stream_te.alerts.recent import enter
from stream_te.alerts.rings import RingWatch
from stream_te.columns.compiled import Array, BoundKernel, kernel
from stream_te.core.tape import Tape

_NO_FLAGS = np.zeros(1, np.uint8)


class SingleWatch:
    """`tape` is the one that is filled anew for each application."""

    def __init__(self, rings: RingWatch, tape: Tape) -> None:
        self._rings, self._tape, self._scan = rings, tape, BoundKernel(_enter_and_scan)
        self._members, self._hits = rings.bursts.workspace(1)

    def prepare(self, rows: int, categories: int, codes: Array) -> None:
        """Make room for more rows and for so many categories in all. `codes` has that room too."""
        rings, tape = self._rings, self._tape
        rings.reserve(rows, categories)
        entering = (tape.times, tape.rows, codes, rings.columns, rings.recent.slow)
        self._scan.bind(entering, rings.bursts.state, self._members, self._hits)

    def flags(self, time: int) -> Array | None:
        """None, with nothing done, if it takes more than one scan."""
        rings, recent, scan = self._rings, self._rings.recent, self._scan
        if rings.probing or time >= recent.block_end:
            return None
        at = recent.size
        recent.clock, found = scan.call(at, recent.first, recent.block, recent.baseline, scan.bound)
        recent.size += 1
        rings.row_count += 1
        if not (found or rings.has_suspects):
            return _NO_FLAGS
        hits, tape = self._hits[:found], self._tape
        hits["query"] = 0
        rings.follow({rings.bursts: hits}, slice(at, at + 1), tape.rows, tape.times, tape.statuses)
        return rings.flags[tape.rows]


@kernel
def _enter_and_scan(at: int, first: int, block: int, baseline: int, bound: Any) -> tuple[int, int]:
    """Returns the clock, and the number of hits."""
    (times, rows, row_codes, columns, slow), state, members, hits = bound
    entries, codes = state[2:4]
    clock = enter(times, rows, row_codes, columns, at, slow, entries, codes)
    members[0, 0] = at
    return clock, scan_bursts(at, at + 1, first, block, baseline, state, members, hits)
