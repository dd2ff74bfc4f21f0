"""Typed values as text, so that a value reads the same from any file, table or message."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from stream_te.columns.compiled import Array
from stream_te.columns.text import Text
from stream_te.errors import InputError
from stream_te.formats.faults import Fault, Faults

EXACT_IN_A_FLOAT = 2.0**53
_EXACT_IN_32_BITS = 2.0**24
_FIRST_DAY, _LAST_DAY = np.array(["0001-01-02", "9999-12-31"], "M8[D]")
_NULL_TYPES = ("NoneType", "NAType", "NaTType", "UnsetType")
_COMMONEST: dict[type, Callable[[Any], str]] = {int: str, datetime: datetime.isoformat}


def cell_text(value: object) -> str:
    """Raises `TypeError` or `ValueError` for what is not a single value.

    >>> [cell_text(value) for value in (42, 42.0, "042", None, True, 0.5)]
    ['42', '42', '042', '', 'true', '0.5']
    """
    if spell := _COMMONEST.get(type(value)):
        return spell(value)
    if isinstance(value, str):
        value.encode()  # refuses half a surrogate pair
        return str.__str__(value)
    if type(value).__name__ in _NULL_TYPES:
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer | UUID):
        return str(int(value) if isinstance(value, int) else value)
    if isinstance(value, float | np.floating):
        return _float_text(
            float(str(value)),
            _EXACT_IN_32_BITS if isinstance(value, np.float32) else EXACT_IN_A_FLOAT,
        )
    if isinstance(value, Decimal):
        return "" if value.is_nan() else format(value, "f")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, np.datetime64):
        return "" if np.isnat(value) else str(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return str(value, "utf-8")
    if type(value).__name__ == "Period":
        return str(value)
    raise TypeError(f"a {type(value).__name__} is not a single value")


def _float_text(number: float, exact_below: float) -> str:
    if math.isnan(number):
        return ""
    if number.is_integer() and abs(number) < exact_below:
        return str(int(number))
    text = repr(number)
    return (
        str(float_strings(pl.Series([number]), exact_below)[0])
        if "e" in text or number.is_integer()
        else text
    )


def float_strings(series: pl.Series, exact_below: float) -> pl.Series:
    """A whole number that may have lost digits gets an exponent, by which ids are refused."""
    whole = (series == series.floor()) & (series.abs() < exact_below)
    integers = series.cast(pl.Int64, strict=False).cast(pl.String)
    if whole.all():
        return integers
    texts = integers.zip_with(whole, series.fill_nan(None).cast(pl.String))
    large = (series.is_finite() & (series.abs() >= exact_below)).arg_true()
    return (
        texts.scatter(large, list(map(np.format_float_scientific, series[large].to_numpy())))
        if len(large)
        else texts
    )


def series_strings(series: pl.Series) -> pl.Series:
    """The column-wise twin of `cell_text`."""
    dtype, name = series.dtype, series.name
    if dtype == pl.String:
        return series
    if dtype.is_float():
        return float_strings(series, EXACT_IN_A_FLOAT if dtype == pl.Float64 else _EXACT_IN_32_BITS)
    if dtype.is_nested() or dtype == pl.Duration or isinstance(dtype, pl.BaseExtension):
        raise InputError(f"the column {name!r} holds {dtype}, not numbers, times or text")
    if dtype == pl.Object or (dtype.is_temporal() and dtype != pl.Date):
        distinct = series if dtype == pl.Object else series.unique()
        try:
            texts = pl.Series(name, list(map(cell_text, distinct)), pl.String)
        except (TypeError, ValueError) as error:
            raise InputError(f"the column {name!r} cannot be read: {error}") from None
        return texts if dtype == pl.Object else series.replace_strict(distinct, texts, default=None)
    try:
        return series.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise InputError(f"the column {name!r} holds {dtype} that is not text") from None


def values_text(values: Sequence[Any], column: str, faults: Faults) -> Text:
    """A list of Python values as text. One that is not a single value is a fault, and blank."""
    with suppress(TypeError, ValueError):
        return Text.of(values)
    with suppress(ValueError):
        if set(map(type, values)) <= {str, int, type(None)}:
            return Text.of(["" if value is None else f"{value}" for value in values])
    cells = []
    for position, value in enumerate(values):
        try:
            cells.append(cell_text(value))
        except (TypeError, ValueError) as error:
            cause = (
                "the text is not valid Unicode" if isinstance(error, UnicodeError) else str(error)
            )
            faults.setdefault(position, Fault(column, "not_a_value", cause))
            cells.append("")
    return Text.of(cells)


def in_calendar(times: Array) -> Array:
    """False for no time, and for one that Python has no year for: a number in the wrong unit."""
    fits: Array = ~np.isnat(times)
    return fits if times.dtype == "M8[ns]" else (times >= _FIRST_DAY) & (times <= _LAST_DAY)


def presentable(series: pl.Series) -> pl.Series:
    """The series, or its text if it has a time that Python could not show."""
    if series.dtype in (pl.Datetime, pl.Date):
        times = series.to_numpy()
        if np.count_nonzero(~in_calendar(times)) > series.null_count():
            return pl.Series(series.name, times.astype(str).tolist())
    return series


def numbers(text: Text) -> pl.Series:
    """Finite numbers, and null for any other text."""
    series = text.to_series()
    parsed = series.cast(pl.Float64, strict=False)
    if parsed.null_count() > np.count_nonzero(text.lengths() == 0):
        parsed = series.str.strip_chars().cast(pl.Float64, strict=False)
    finite = np.isfinite(parsed.to_numpy())
    return parsed if finite.all() else parsed.scatter(np.flatnonzero(~finite), None)
