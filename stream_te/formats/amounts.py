"""Amounts as people write them. Each is read alone, so a file and a message agree."""

import re

import numpy as np
import polars as pl

from stream_te.columns.compiled import Array
from stream_te.columns.text import Text
from stream_te.config.sections import AmbiguousComma
from stream_te.formats.cells import numbers

_LEAD = r"^[-+]?[1-9][0-9]{0,2}"
_EITHER = _LEAD + r",[0-9]{3}$"
_DECIMAL_POINT = _LEAD + r"((,[0-9]{3})+|(\s[0-9]{3})+)(\.[0-9]+)?$"
_DECIMAL_COMMA = (
    rf"^[-+]?[0-9]+,[0-9]+$|{_LEAD}(((\.[0-9]{{3}})+|(\s[0-9]{{3}})+),[0-9]+|(\.[0-9]{{3}}){{2,}})$"
)


def read_amounts(text: Text, ambiguous_comma: AmbiguousComma = "error") -> Array:
    """NaN for what is no finite number, or could be two.

    >>> read_amounts(Text.of(["1.234,5", "1,234.5", "0,125", "1,125"])).tolist()
    [1234.5, 1234.5, 0.125, nan]
    """
    values = numbers(text).to_numpy()
    unread = np.flatnonzero(np.isnan(values) & (text.lengths() > 0))
    if not len(unread):
        return values
    cell = pl.first().str.strip_chars()
    readings = {
        "thousands": cell.str.replace_all(r"[,\s]", ""),
        "decimal": cell.str.replace_all(r"[.\s]", "").str.replace(",", "."),
    }
    plain = (
        pl.when(cell.str.contains(_EITHER))
        .then(readings.get(ambiguous_comma))
        .when(cell.str.contains(_DECIMAL_POINT))
        .then(readings["thousands"])
        .when(cell.str.contains(_DECIMAL_COMMA))
        .then(readings["decimal"])
    )
    respelled = text.take(unread).to_series().to_frame().select(plain).to_series()
    values = values.copy()
    values[unread] = numbers(Text.from_series(respelled)).to_numpy()
    return values


def comma_advice(cell: str, ambiguous_comma: AmbiguousComma) -> str:
    """The end of a message about an amount that could not be read."""
    if ambiguous_comma != "error" or not re.match(_EITHER, cell.strip()):
        return ""
    return '; its comma could be either kind, so set events.ambiguous_comma to "decimal" or "thousands"'
