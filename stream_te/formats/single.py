"""Decode one record in one call of the kernels, if all of it is spelled plainly.

Anything that needs a closer look gives None, and goes to the `Decoder` instead.
"""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from stream_te.columns.batches import ABSENT, NO_TIME, Applications, Cells, Labels
from stream_te.columns.compiled import Array, BoundKernel, kernel
from stream_te.columns.text import SEPARATOR, SLACK, Text, separate
from stream_te.config import Config
from stream_te.formats.categories import Categories
from stream_te.formats.cells import cell_text
from stream_te.formats.decoder import application_names, label_names
from stream_te.formats.label_values import LabelValues
from stream_te.formats.letters import LETTERS
from stream_te.formats.single_times import SingleTimes
from stream_te.formats.spelling import FOLD, LONGEST, TRIM, digest_rows, respell_cells
from stream_te.formats.tables import find
from stream_te.formats.time_scanner import scan_times

_MOST_BYTES = 1 << 14
_PLUS = ord("+")


class SingleDecoder:
    """The batch that a method returns is good until its next call. It has no `fields`, and a label's
    `stated` time is its `known` one.
    """

    def __init__(self, config: Config) -> None:
        id_field, time, *fields = application_names(config)
        modes = Categories(config).modes
        self._application = _Record(
            [id_field, *fields, time], modes, SingleTimes(config, of_labels=False)
        )
        self._label = _Record(label_names(config), [FOLD], SingleTimes(config, of_labels=True))
        self._derives_columns = len(config.columns) > len(fields)
        self._values = LabelValues(config)
        own, usable = self._application, np.zeros(1, np.int64)
        self._applications = Applications(
            own.id, own.times, own.digests, Cells(own.cells, 1), usable, []
        )
        own = self._label
        self._labels = Labels(own.id, own.times, own.times, np.zeros(1, np.int64), usable)

    def application(self, record: dict[str, Any], now: int) -> Applications | None:
        plain = not self._derives_columns and self._application.read(record, now)
        return self._applications if plain else None

    def label(self, record: dict[str, Any], now: int) -> Labels | None:
        if not self._label.read(record, now):
            return None
        self._labels.values[0] = value = self._values.listed(self._label.cells[0])
        return None if value == ABSENT else self._labels


class _Record:
    """`names` are an id, some cells to spell in these modes, and a time."""

    def __init__(
        self, names: Sequence[str], modes: Sequence[int] | Array, times: SingleTimes
    ) -> None:
        self._names, self._pick, self._reader = names, itemgetter(*names), times
        data, offsets = np.zeros(_MOST_BYTES + SLACK, np.uint8), np.zeros(len(names), np.int64)
        self.id, self.cells = Text(data[:], offsets[:2]), Text(data[:], offsets[1:])
        self.times, self.digests = np.zeros(1, np.int64), np.zeros(1, np.uint64)
        raw = np.zeros(_MOST_BYTES, np.uint8), np.zeros(len(names) + 1, np.int64)
        self._decode = BoundKernel(_decode)
        self._decode.bind(
            *raw, np.array([TRIM, *modes]), LETTERS, data, offsets, np.zeros(len(names), np.uint8),
            np.zeros((3, 2), np.int64), np.zeros(1, np.uint8), self.times, self.digests,
        )  # fmt: skip

    def read(self, record: dict[str, Any], now: int) -> bool:
        try:
            values = self._pick(record)
        except KeyError:
            values = [find(record, name) for name in self._names]
        try:
            cells = [value if type(value) is str else cell_text(value) for value in values]
            joined = SEPARATOR.join(cells).encode()
        except (TypeError, ValueError):
            return False
        kind, time = self._decode.call(joined, self._decode.bound)
        if kind < 0:
            return False
        self.times[0] = time = self._reader.read(cells[-1], kind, time, now)
        return time != NO_TIME


@kernel
def _decode(joined: bytes, bound: Any) -> tuple[int, int]:
    """The kind of time and the time as scanned; a kind of -1 if the rest is not plain."""
    raw, raw_offsets, modes, letters, data, offsets, marks, parts, kinds, times, digests = bound
    if len(joined) > len(raw) or not separate(joined, raw, raw_offsets):
        return -1, 0
    if respell_cells(raw, raw_offsets[:-1], 1, modes, letters, LONGEST, data, offsets, marks):
        return -1, 0
    plain = offsets[1] > 0
    for byte in data[: offsets[1]]:
        plain &= byte != _PLUS
    digests[0] = 0
    digest_rows(data, offsets[1:], digests)
    return scan_times(raw, raw_offsets[-2:], 0, 0, parts, kinds, times) if plain else -1, times[0]
