"""Flags, alerts and warnings as Polars tables."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from stream_te.alerts.records import FLAGS, Alert, Warned
from stream_te.columns.compiled import Array
from stream_te.columns.text import Text
from stream_te.config.sections import Events

_TIME = pl.Datetime("us", "UTC")
WORDS = pl.List(pl.String)
ALERT_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("alert_id", "status", "kind"), pl.String),
    **dict.fromkeys(("time", "end"), _TIME),
    **dict.fromkeys(("feature", "category", "entity_field", "entity"), pl.String),
    "observed": pl.Int64,
    "expected": pl.Float64,
    "applications": pl.Int64,
    "values": WORDS,
    "toward_safer": pl.Boolean,
    "message": pl.String,
}


def flag_names(bits: int) -> list[str]:
    return [kind for bit, kind in enumerate(FLAGS) if bits >> bit & 1]


def flag_series(bits: Array) -> pl.Series:
    flagged = bits.nonzero()[0]
    if not len(flagged):
        return _no_flags(len(bits).bit_length()).head(len(bits))
    queries, kinds = (bits[flagged, None] >> np.arange(len(FLAGS)) & 1).nonzero()
    offsets = np.bincount(flagged[queries] + 1, minlength=len(bits) + 1).cumsum()
    words = pl.Series(FLAGS).gather(kinds).to_arrow()
    # Given a NumPy array, pyarrow would first import pandas, and hold up the first flagged answer.
    return pl.Series("flags", pa.LargeListArray.from_arrays(pl.Series(offsets).to_arrow(), words))


@cache
def _no_flags(length_bits: int) -> pl.Series:
    return pl.Series("flags", [[]], WORDS).new_from_index(0, 1 << length_bits)


def alert_frame(alerts: Iterable[Alert]) -> pl.DataFrame:
    """Records in the order in which they came about, whichever shards they are from."""
    ordered = sorted(alerts, key=_order)
    if not ordered:
        return _no_alerts().clone()
    columns = {name: [getattr(alert, name) for alert in ordered] for name in ALERT_COLUMNS}
    return pl.DataFrame(columns, ALERT_COLUMNS)


@cache
def _no_alerts() -> pl.DataFrame:
    return pl.DataFrame(schema=ALERT_COLUMNS)


def one_per_episode(records: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """From frames of records in their order: each episode's closing record, or else its opening."""
    frame = pl.concat([_no_alerts(), *records])
    return frame.unique("alert_id", keep="last").sort("time", "alert_id")


def warning_frame(
    events: Events, warned: Iterable[Warned], ids_of: Callable[[Array], Text]
) -> pl.DataFrame:
    """One record for each alert and open loan."""
    loan = {events.id_field: pl.String(), events.time: _TIME}
    shared = {name: ALERT_COLUMNS[name] for name in ("alert_id", "feature", "category")}
    schema = {**loan, **shared, "warned_at": _TIME}
    frames = [pl.DataFrame(schema=schema | {"te_at_application": pl.Float64, "te_now": pl.Float64})]
    for part in sorted(warned, key=lambda part: _order(part.alert)):
        own = pl.DataFrame(
            {events.id_field: ids_of(part.rows).to_series(), events.time: part.times}
        )
        frames.append(
            own.with_columns(
                pl.col(events.time).cast(_TIME),
                *(pl.lit(getattr(part.alert, name), pl.String).alias(name) for name in shared),
                warned_at=pl.lit(part.alert.time, pl.Int64).cast(_TIME),
                te_at_application=pl.Series(part.at_application, nan_to_null=True),
                te_now=pl.Series(part.now, nan_to_null=True),
            ).sort(events.time, events.id_field)
        )
    return pl.concat(frames)


def _order(alert: Alert) -> tuple[int, bool, str]:
    return alert.clock, alert.end is None, alert.alert_id
