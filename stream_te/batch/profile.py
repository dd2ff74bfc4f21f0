"""What each column of a file looks like, for proposing a config."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from stream_te.columns.batches import NO_TIME
from stream_te.columns.compiled import Array
from stream_te.columns.text import Text
from stream_te.config import Config
from stream_te.formats.amounts import read_amounts
from stream_te.formats.categories import NOT_AVAILABLE
from stream_te.formats.cells import series_strings
from stream_te.formats.faults import Faults
from stream_te.formats.sources import Source
from stream_te.formats.spelling import FOLD, respell
from stream_te.formats.times import TimeReader

_SAMPLE_ROWS = 200_000
_ANY_TIME = 2**60
_EPOCHS = {"epoch_s": (3e8, 5e9), "epoch_ms": (3e11, 5e12)}


@dataclass
class Profile:
    """`values` are spelled as categories, with null for blank."""

    name: str
    values: pl.Series
    numbers: pl.Series | None = None
    times: Array | None = None
    time_format: str | None = None
    ambiguous: bool = False

    def named(self, pattern: str) -> bool:
        """Whether one of the words in the column's name matches."""
        words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_a-zA-Z]+", self.name)
        return any(re.fullmatch(pattern, word, re.IGNORECASE) for word in words)

    @property
    def distinct(self) -> int:
        return self.values.drop_nulls().n_unique()


def profile_columns(source: Source) -> list[Profile]:
    step = max(source.height // _SAMPLE_ROWS, 1)
    frame = source.frame.lazy().gather_every(step).collect()
    names = source.headers or frame.columns
    columns = zip(names, frame, strict=True)
    return [
        _profile(name.strip(), column)
        for name, column in columns
        if name.strip()
        and not column.dtype.is_nested()
        and column.dtype not in (pl.Duration, pl.Binary)
        and not isinstance(column.dtype, pl.BaseExtension)
    ]


def _profile(name: str, column: pl.Series) -> Profile:
    text = Text.from_series(series_strings(column))
    values = respell([text], len(text), np.array([FOLD]))[0].to_series()
    profile = Profile(name, values.set(values.is_in(NOT_AVAILABLE), None))
    filled = profile.values.is_not_null().to_numpy()
    if not filled.any():
        return profile
    # Either reading of an ambiguous comma shows that these are numbers.
    parsed = pl.Series(read_amounts(text, "decimal"), nan_to_null=True)
    if parsed.count() == filled.sum():
        profile.numbers = parsed
        if profile.named("at|time|timestamp|date|ts"):
            middle = np.nanmedian(parsed.to_numpy())
            profile.time_format = next(
                (unit for unit, (low, high) in _EPOCHS.items() if low < middle < high), None
            )
        if not profile.time_format and not profile.named("at|on|time|date|day"):
            return profile
    events = {"time_format": profile.time_format} if profile.time_format else {}
    config, faults = Config({"events": events, "encoding": {"features": ["any"]}}), Faults()
    reader = TimeReader(config, of_labels=False, whole_file=lambda: [text])
    # A glance first, since a column of words would make a fault of every row.
    reader.read(text.take(np.flatnonzero(filled)[:20]), _ANY_TIME, faults)
    if sum(fault.kind == "bad_time" for fault in faults.values()) <= min(filled.sum(), 20) // 4:
        times, _ = reader.read(text, _ANY_TIME, faults)
        profile.ambiguous = any(fault.kind == "ambiguous_time" for fault in faults.values())
        if profile.ambiguous or (times != NO_TIME).any():
            profile.times = times
    return profile
