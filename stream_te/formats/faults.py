"""Bad records found in a batch."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from stream_te.columns.compiled import Array

_LONGEST_QUOTE = 60


class Fault(NamedTuple):
    """`kind` is a short fixed word for counting. `cause` may quote the record, so it is never logged."""

    column: str | None
    kind: str
    cause: str


class Faults(dict[int, Fault]):
    """The first fault of each bad record, by its position in the batch."""

    def add(
        self, positions: Iterable[int], column: str | None, kind: str, cause: Callable[[int], str]
    ) -> None:
        for position in map(int, positions):
            if position not in self:
                self[position] = Fault(column, kind, cause(position))

    def others(self, positions: Array) -> Array:
        """Those of `positions` that are free of faults."""
        if not self:
            return positions
        return positions[~np.isin(positions, np.fromiter(self, np.int64, len(self)))]


def quote(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")
