"""Stated times to instants: formats, the order of day and month, zones, and dates as periods."""

import re
from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np
import polars as pl

from stream_te.columns.batches import NO_TIME
from stream_te.columns.compiled import Array
from stream_te.columns.text import Text
from stream_te.config import Config
from stream_te.config.spans import DAY, HOUR, SECOND, spell
from stream_te.errors import ConfigError
from stream_te.formats.cells import in_calendar, numbers, presentable
from stream_te.formats.faults import Faults, quote
from stream_te.formats.time_scanner import (
    BLANK,
    LOCAL,
    MONTH,
    OPEN_ORDER,
    UNREADABLE,
    ZONED,
    scan_times,
)

ISO_FORMAT = "%Y-%m-%dT%H:%M:%S%.fZ"
MICROS_IN = {"epoch_s": SECOND, "epoch_ms": 1000, "epoch_us": 1}
_EXCEL_DAY_OF_1970 = 25_569
_YEAR = 365.2425 * DAY
_EARLIEST, _FURTHEST = int(-970 * _YEAR), 2.0**60
_CHINESE = {
    "年": "-",
    "月": "-",
    "日": " ",
    "时": ":",
    "点": ":",
    "分": ":",
    "秒": "",
    "上午": " am ",
    "下午": " pm ",
}
_ONE_OF_TWO: dict[str, Literal["null", "earliest", "latest"]] = {
    "error": "null",
    "earlier": "earliest",
    "later": "latest",
}


def iso(time: int) -> str:
    """
    >>> iso(86_400_000_000)
    '1970-01-02T00:00:00Z'
    """
    text = str(np.datetime64(int(time), "us"))
    return text.removesuffix("000").removesuffix(".000") + "Z"


def time_series(name: str, times: Array) -> pl.Series:
    return pl.Series(name, times).cast(pl.Datetime("us", "UTC"))


class TimeReader:
    """Reads one column. `whole_file` gives its whole text, then that of the file's other times."""

    def __init__(
        self,
        config: Config,
        *,
        of_labels: bool,
        whole_file: Callable[[], Iterable[Text]] | None = None,
    ) -> None:
        self._events = events = config.events
        self._of_labels, self._whole_file = of_labels, whole_file
        self.column = events.label_time_field if of_labels else events.time
        self._setting = "events.label_time_format" if of_labels else "events.time_format"
        self.format = (events.label_time_format if of_labels else None) or events.time_format
        self._order: int | None = None if whole_file else 0

    def read(
        self, cells: Text | pl.Series, now: int, faults: Faults, wanted: Array | None = None
    ) -> tuple[Array, Array]:
        """The first instant of each time, and when a label of that time is known.

        Blank gives NO_TIME. Only the positions in `wanted`, if given, can be at fault.
        """
        kinds, times, seen = (
            _typed(cells) if isinstance(cells, pl.Series) else self._parse(cells, now)
        )

        def blame(broken: Array, kind: str, cause: Callable[[str], str]) -> None:
            times[broken] = NO_TIME
            positions = np.flatnonzero(broken) if wanted is None else wanted[broken[wanted]]
            shown = cells if isinstance(cells, Text) else presentable(cells)
            faults.add(positions, self.column, kind, lambda at: cause(str(shown[at])))

        if seen & UNREADABLE:
            blame(kinds == UNREADABLE, "bad_time", self._why_unreadable)
        if seen & OPEN_ORDER:
            blame(kinds == OPEN_ORDER, "ambiguous_time", self._why_open)
        if seen & BLANK and not self._of_labels:
            blame(kinds == BLANK, "no_time", lambda _: "the application has no time")
        periods = following = None
        if seen & (LOCAL | MONTH):
            local = (kinds & (LOCAL | MONTH)) > 0
            if self._of_labels:
                periods = np.flatnonzero(local & (times % DAY == 0))
                following = self.in_zone(_next_period(times[periods], kinds[periods]))
            if self._events.timezone != "UTC":
                times[local] = self.in_zone(times[local])
                blame(local & (times == NO_TIME), "ambiguous_time", self._why_not_in_zone)
        limit = now + self._events.max_clock_skew
        if len(times) and times.max() > limit:
            blame(times > limit, "future_time", self._why_ahead)
        if following is None:
            return times, times
        known = times.copy()
        known[periods] = following - 1
        return times, known

    def _parse(self, text: Text, now: int) -> tuple[Array, Array, int]:
        kinds, times, seen = _scan(text, self._order or 0, now)
        if self.format:
            kind, parsed = _with_format(text, self.format)
            # What misses the format may still be ISO 8601, unless the two could be confused.
            if re.search(r"%Y.*%d.*%m", self.format):
                kinds[kinds != BLANK] = UNREADABLE
            kinds[kinds == OPEN_ORDER] = UNREADABLE
            fits = parsed > _EARLIEST
            kinds[fits], times[fits] = kind, parsed[fits]
            return kinds, times, int(np.bitwise_or.reduce(kinds))
        if seen & OPEN_ORDER and self._order is None and self._whole_file:
            self._order = _settle_order(self._whole_file(), now)
            return _scan(text, self._order, now)
        return kinds, times, seen

    def in_zone(self, times: Array) -> Array:
        """Local times in UTC; NO_TIME where the clock skipped them or showed them twice."""
        zone = self._events.timezone
        if zone == "UTC":
            return times

        def convert(local: Array, which: str) -> Array:
            series = pl.Series(local).cast(pl.Datetime("us"))
            zoned = series.dt.replace_time_zone(
                zone, ambiguous=_ONE_OF_TWO[which], non_existent="null"
            )
            return zoned.to_physical().fill_null(NO_TIME).to_numpy(writable=True)

        instants = convert(times, self._events.repeated_hour)
        # A day has a first instant even where the clock changes at midnight.
        midnight = times % DAY == 0
        if midnight.any():
            first = convert(times[midnight], "earlier")
            after_gap = convert(times[midnight] + HOUR, "earlier")
            instants[midnight] = np.where(first == NO_TIME, after_gap, first)
        return instants

    def _why_unreadable(self, cell: str) -> str:
        if self.format:
            return f"{quote(cell)} is not a time in the format {self.format!r} ({self._setting})"
        if re.fullmatch(r"\s*[0-9]+(\.[0-9]+)?\s*", cell):
            return (
                f'{quote(cell)} is a bare number; set {self._setting} to "epoch_s", "epoch_ms", '
                '"excel" or a pattern such as "%Y%m"'
            )
        return (
            f"{quote(cell)} is not a valid time; write ISO 8601, as in 2024-03-31T09:05:00Z, "
            f"or set {self._setting}"
        )

    def _why_open(self, cell: str) -> str:
        reason = "the file does not settle it" if self._whole_file else "one event cannot settle it"
        return (
            f"in {quote(cell)} the day or the month may come first, and {reason}; "
            f'set {self._setting}, such as "%d/%m/%Y" or "%m/%d/%Y"'
        )

    def _why_not_in_zone(self, cell: str) -> str:
        return (
            f"the clocks of {self._events.timezone} showed {quote(cell)} twice, or never; add its "
            'UTC offset or, for the repeated hour, set events.repeated_hour to "earlier" or "later"'
        )

    def _why_ahead(self, cell: str) -> str:
        hint = f"; is {self.format!r} the right unit?" if self.format in MICROS_IN else ""
        return (
            f"{quote(cell)} is in the future: more than events.max_clock_skew "
            f"({spell(self._events.max_clock_skew)}) ahead of the clock{hint}"
        )


def _scan(text: Text, order: int, now: int) -> tuple[Array, Array, int]:
    kinds, times = np.empty(len(text), np.uint8), np.empty(len(text), np.int64)
    settings = (order, 1970 + int(now / _YEAR), np.zeros((3, 2), np.int64))
    seen = scan_times(text.data, text.offsets, *settings, kinds, times)
    if seen & UNREADABLE and text.data.max() > 127:
        plain = text.to_series().str.normalize("NFKC").str.replace_many(_CHINESE)
        text = Text.from_series(plain)
        seen = scan_times(text.data, text.offsets, *settings, kinds, times)
    return kinds, times, seen


def _settle_order(columns: Iterable[Text], now: int) -> int:
    """The one order that fits every all-digit date, or 0. Later columns only break a tie."""
    possible = -1
    for text in columns:
        kinds, orders, _ = _scan(text, 0, now)
        possible &= int(np.bitwise_and.reduce(orders[kinds == OPEN_ORDER]))
        if possible >= 0 and possible.bit_count() <= 1:
            return possible
    return 0


def _typed(series: pl.Series) -> tuple[Array, Array, int]:
    kind = ZONED if getattr(series.dtype, "time_zone", None) else LOCAL
    stated = series.to_numpy()
    times, kinds = stated.astype("M8[us]").view(np.int64), np.full(len(stated), kind, np.uint8)
    odd = ~in_calendar(stated)
    if not odd.any():
        return kinds, times, kind
    kinds[odd], times[odd] = np.where(np.isnat(stated[odd]), BLANK, UNREADABLE), NO_TIME
    return kinds, times, int(np.bitwise_or.reduce(kinds))


def _with_format(text: Text, pattern: str) -> tuple[int, Array]:
    """The kind of time that a format gives, and the times; NO_TIME where a cell does not fit."""
    if "%" not in pattern:
        values = numbers(text)
        if pattern == "excel":
            kind, micros = LOCAL, ((values - _EXCEL_DAY_OF_1970) * (DAY / 1000)).round() * 1000
        else:
            kind, micros = ZONED, (values * MICROS_IN[pattern]).round()
        return kind, micros.clip(-_FURTHEST, _FURTHEST).cast(pl.Int64).fill_null(NO_TIME).to_numpy()
    cells, full = (
        text.to_series().str.strip_chars(),
        re.sub(r"[.,]%f", "%.f", pattern).replace("%f", "%6f"),
    )
    if ",%f" in pattern:
        cells = cells.str.replace(r"(:[0-9]{2}),", "$1.")
    kind = ZONED if re.search(r"%[:#]*[zs+]|(Z|UTC|GMT|\+00:?00)$", pattern) else LOCAL
    for directives, directive, value in (
        ("dejFDs+", "%d", "01"),
        ("HIkTRXs+", "%H", "00"),
        ("MTRXs+", "%M", "00"),
    ):
        if not re.search(f"%-?[{directives}]", pattern):
            cells, full = cells + f"|{value}", f"{full}|{directive}"
            kind = MONTH if directive == "%d" else kind
    try:
        parsed = cells.str.to_datetime(full, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise ConfigError(f"the time format {pattern!r} cannot be used: {error}") from None
    return kind, parsed.to_physical().fill_null(NO_TIME).to_numpy()


def _next_period(midnights: Array, kinds: Array) -> Array:
    following = midnights + DAY
    if (months := kinds == MONTH).any():
        month = midnights[months].view("M8[us]").astype("M8[M]")
        following[months] = (month + 1).astype("M8[us]").view(np.int64)
    return following
