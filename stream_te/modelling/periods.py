"""Columns of times, read by the core's rules, and the days and months that they fall in."""

import numpy as np
import polars as pl

from stream_te.columns.compiled import Array
from stream_te.config import Config
from stream_te.formats.decoder import clock
from stream_te.formats.faults import Faults
from stream_te.formats.tables import FrameTable
from stream_te.formats.times import TimeReader, time_series


def read_times(config: Config, frame: pl.DataFrame, faults: Faults, *, of_labels: bool) -> Array:
    """Applications' times, or when labels became known. Blank is NO_TIME."""
    events, table = config.events, FrameTable(frame)
    name = events.label_time_field if of_labels else events.time
    spelled = [
        column
        for column in (name, events.time, events.label_time_field)
        if column in frame and not frame[column].dtype.is_temporal()
    ]
    reader = TimeReader(config, of_labels=of_labels, whole_file=lambda: map(table.text, spelled))
    return reader.read(table.times(name), clock(), faults)[1]


def local_days(times: Array, timezone: str) -> Array:
    local = time_series("", times).dt.convert_time_zone(timezone)
    return local.dt.date().to_numpy()


def local_months(times: Array, timezone: str) -> Array:
    """Months since January 1970."""
    return local_days(times, timezone).astype("M8[M]").view(np.int64)
