"""Which features are worth encoding."""

from typing import Any

import numpy as np
import polars as pl

from stream_te.columns.compiled import Array
from stream_te.formats.categories import bin_numbers
from stream_te.modelling.binning import read_numbers
from stream_te.modelling.edges import equal_frequency
from stream_te.modelling.frames import Frame
from stream_te.modelling.targets import Evidence, bads_and_goods
from stream_te.modelling.vocabulary import code_columns
from stream_te.modelling.woe import information_value

ENCODE, MERGE, AGAINST, LEAK = "encode", "merge first", "advise against", "suspect a leak"

_USEFUL_IV, _USELESS_IV, _SUSPECT_IV = 0.1, 0.02, 0.5
_FEW_VALUES, _TOO_MANY_VALUES = 50, 500
_BINS = 10


def advise(iv: float, values: int, chance_iv: float = 0.0) -> str:
    """Many small categories reach a high IV by chance alone, and that is no sign of a leak."""
    if iv > _SUSPECT_IV and iv > 2 * chance_iv:
        return LEAK
    if iv < _USELESS_IV or values > _TOO_MANY_VALUES:
        return AGAINST
    return ENCODE if iv > _USEFUL_IV and values <= _FEW_VALUES else MERGE


def appraise(groups: Array, evidence: Evidence) -> dict[str, Any]:
    """`chance_iv` is the IV of the same groups with the labels shuffled."""
    labelled = np.flatnonzero(evidence.n)
    own = Evidence(evidence.n[labelled], evidence.s[labelled])
    iv, values = information_value(groups[labelled], own), np.count_nonzero(np.bincount(groups))
    chance = information_value(np.random.default_rng(0).permutation(groups[labelled]), own)
    advice = advise(iv, int(values), chance)
    return {"iv": iv, "chance_iv": chance, "values": int(values), "advice": advice}


def rank_features(
    X: Any,
    y: Any,
    cols: Any = None,
    *,
    numeric: Any = None,
    exact: Any = (),
    bad: Any = None,
    good: Any = None,
) -> Any:
    """A table of each column's IV, number of values and advice, highest IV first.

    The `numeric` columns, by default those that hold fractions, are judged in ten bins of equal
    frequency. Whole numbers are otherwise codes. Missing counts as a value.
    """
    frame = Frame(X)
    evidence = bads_and_goods(y, frame.height, bad, good)
    names = frame.names if cols is None else frame.names_of(cols)
    if numeric is None:
        numeric = [name for name in names if _has_fractions(frame.series(name))]
    numeric, exact = frame.names_of(numeric), frame.names_of(exact)
    frame.require([*numeric, *exact])
    rows = []
    for name in names:
        if name in numeric:
            values = read_numbers(frame.series(name))
            present = values[~np.isnan(values)]
            groups = bin_numbers(values, equal_frequency(present, _BINS) if len(present) else [])
        else:
            ((groups, _),) = code_columns(frame.select([name]), exact)
        rows.append({"feature": name, **appraise(groups, evidence), "binned": name in numeric})
    return frame.report(pl.DataFrame(rows).sort("iv", descending=True, maintain_order=True))


def _has_fractions(series: pl.Series) -> bool:
    if not series.dtype.is_numeric() or series.dtype.is_integer():
        return False
    values = series.cast(pl.Float64).fill_nan(None)
    return bool((values != values.floor()).any())
