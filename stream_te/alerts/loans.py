"""Loans that have no label yet, with the encodings that they were given."""

import numpy as np

from stream_te.columns.arrays import renumbering, with_room
from stream_te.columns.compiled import Array

_FEW = 1_024


class OpenLoans:
    """Loans in the order of their queries. Labelled ones leave when their room is needed."""

    def __init__(self, features: int, open_for: int) -> None:
        self._open_for = open_for
        self.rows, self.times = np.zeros(0, np.int32), np.zeros(0, np.int64)
        self.encodings = np.zeros((0, features))
        self._size = 0
        self._labelled = np.zeros(0, bool)

    def add(self, rows: Array, times: Array, clock: int, row_count: int) -> slice:
        """The caller fills in their `encodings`."""
        self._labelled = with_room(self._labelled, len(self._labelled), row_count)
        if self._size + len(rows) > len(self.rows):
            self._keep(self._open(np.arange(self._size), clock), len(rows))
        added = slice(self._size, self._size + len(rows))
        self.rows[added], self.times[added], self._size = rows, times, added.stop
        return added

    def in_category(self, codes: Array, code: int, stop: int, clock: int) -> Array:
        """Which of the first `stop` loans have this code, and are open."""
        return self._open(np.flatnonzero(codes[self.rows[:stop]] == code), clock)

    def close(self, rows: Array) -> None:
        self._labelled[rows] = True

    def retain_rows(self, keep: Array) -> None:
        self._keep(np.flatnonzero(keep[self.rows[: self._size]]), 0)
        self.rows[: self._size] = renumbering(keep)[self.rows[: self._size]]
        self._labelled = with_room(self._labelled, len(self._labelled), len(keep))[: len(keep)][
            keep
        ]

    def _open(self, loans: Array, clock: int) -> Array:
        in_time = self.times[loans] >= clock - self._open_for
        still_open: Array = loans[in_time & ~self._labelled[self.rows[loans]]]
        return still_open

    def _keep(self, loans: Array, spare: int) -> None:
        self._size, room = len(loans), len(loans) * 3 // 2 + spare + _FEW
        self.rows, self.times, self.encodings = (
            with_room(array.take(loans, axis=0), len(loans), room)
            for array in (self.rows, self.times, self.encodings)
        )
