"""y as evidence, read by the core's rules for labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from stream_te.columns.batches import ABSENT, VOID
from stream_te.columns.compiled import Array
from stream_te.columns.text import Text
from stream_te.config import Config
from stream_te.errors import InputError
from stream_te.formats.amounts import read_amounts
from stream_te.formats.cells import EXACT_IN_A_FLOAT, series_strings
from stream_te.formats.faults import Faults
from stream_te.formats.label_values import LabelValues
from stream_te.modelling.frames import as_series, raise_faults

_LARGEST_SUM = 2.0**62
_MOST_DECIMALS = 12


@dataclass(frozen=True)
class Evidence:
    """By row: `n` is 1 if it has a label, and `s` is the label in fixed point."""

    n: Array
    s: Array

    def only(self, rows: Array) -> "Evidence":
        n, s = np.zeros_like(self.n), np.zeros_like(self.s)
        n[rows], s[rows] = self.n[rows], self.s[rows]
        return Evidence(n, s)


def target_series(y: Any, height: int) -> pl.Series:
    series = as_series(y, "y", "y")
    if len(series) != height:
        raise InputError(f"X has {height:,} rows and y has {len(series):,}; they pair by position")
    return series


def amounts(y: pl.Series) -> Array | None:
    """The labels' sizes, if they are numbers other than 0 and 1."""
    if y.dtype.is_numeric():
        values = y.cast(pl.Float64).to_numpy()
    else:
        # The larger reading, since these bound the sums.
        values = read_amounts(Text.from_series(series_strings(y.unique())), "thousands")
    values = values[np.isfinite(values)]
    return np.abs(values) if ((values != 0) & (values != 1)).any() else None


def finest_decimals(sizes: Array, count: int) -> int:
    """As many decimals as `count` labels of these sizes can have without overflow."""
    room = min(EXACT_IN_A_FLOAT, _LARGEST_SUM / count) / 2 / sizes.max()
    return int(np.clip(np.floor(np.log10(room)), 0, _MOST_DECIMALS))


def read_evidence(config: Config, y: pl.Series) -> Evidence:
    faults = Faults()
    values = LabelValues(config).read(Text.from_series(series_strings(y)), faults)
    raise_faults("y", Faults({at: fault._replace(column=None) for at, fault in faults.items()}))
    known = (values != ABSENT) & (values != VOID)
    if not known.any():
        raise InputError("y holds no label: every value is blank, pending or void")
    values *= known
    if config.labels.numeric and np.abs(values).sum(dtype=float) >= _LARGEST_SUM:
        raise InputError("the labels would overflow the fixed-point sums; lower `decimals`")
    return Evidence(known.astype(np.int64), values)


def bads_and_goods(y: Any, height: int, bad: Any = None, good: Any = None) -> Evidence:
    """For WOE and IV, which need both classes."""
    lists = {name: list(words) for name, words in (("bad", bad), ("good", good)) if words}
    config = Config({"encoding": {"features": ["x"]}, "labels": lists})
    evidence = read_evidence(config, target_series(y, height))
    if not 0 < evidence.s.sum() < evidence.n.sum():
        raise InputError("y holds only one class, and WOE compares bads with goods")
    return evidence
