"""X and y as scikit-learn passes them, read by position and answered in kind."""

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils import check_array

from stream_te.columns.compiled import Array
from stream_te.config.parse import suggestion
from stream_te.errors import BadRecordError, InputError, Reject
from stream_te.formats.cells import values_text
from stream_te.formats.faults import Faults
from stream_te.formats.readers import is_pandas, like, pandas_series


class NotAValueError(InputError, TypeError):
    """A cell holds a list, a dict or the like. scikit-learn expects a `TypeError` for that."""


def raise_faults(source: str, faults: Faults, start: int = 0) -> None:
    """Rows count from 1, as in a backfill of a table."""
    if faults:
        raise BadRecordError([Reject(source, start + at + 1, *faults[at]) for at in sorted(faults)])


def as_series(values: Any, name: str, source: str = "X") -> pl.Series:
    """One column of any kind. An index, if it has one, is ignored."""
    faults = Faults()
    if isinstance(values, pl.Series):
        return values.alias(name)
    if hasattr(values, "iloc") and values.ndim == 1:
        series = pandas_series(values.rename(name), faults)
    else:
        array = _as_array(values)
        if array.ndim != 1 and array.shape[1:] != (1,):
            raise InputError(f"{name} must be one column, but its shape is {array.shape}")
        array = array.reshape(-1)
        if array.dtype.kind in "biufU" or (
            array.dtype.kind == "M" and "[s]" not in str(array.dtype)
        ):
            series = pl.Series(array)
        else:
            series = values_text(list(array), name, faults).to_series()
    for at, fault in faults.items():
        raise NotAValueError(
            f"{Reject(source, at + 1, *fault)}; the argument must be made of strings and numbers"
        )
    return series.alias(name)


def _as_array(values: Any) -> Array:
    array = np.asarray(values)
    # In a list with text, NumPy would turn NaN into the word "nan".
    mixed = array.dtype.kind == "U" and not isinstance(values, np.ndarray)
    return np.asarray(values, object) if mixed else array


class Frame:
    """A pandas, Polars or Arrow table, or anything that makes a 2-D array.

    Columns without names of text are called x0, x1 and so on, unless `names` are given.
    """

    def __init__(self, given: Any, names: Sequence[str] | None = None) -> None:
        self._given = given
        self._read: dict[str, pl.Series] = {}
        if is_pandas(given) or isinstance(given, pl.DataFrame):
            self._table = given
        elif hasattr(given, "__arrow_c_stream__") and hasattr(given, "column_names"):
            self._table = pl.DataFrame(given)
        else:
            cells = _as_array(given) if isinstance(given, list | tuple) else given
            self._table = check_array(cells, dtype=None, ensure_all_finite=False)
        self.height, width = self._table.shape
        self._labels = list(getattr(self._table, "columns", ()))
        self.named = bool(self._labels) and all(isinstance(name, str) for name in self._labels)
        if names is None or len(names) != width:
            names = [f"x{index}" for index in range(width)]
        self.names: list[str] = list(self._labels if self.named else names)
        if len(set(self.names)) < width:
            twice = next(name for name in self.names if self.names.count(name) > 1)
            raise InputError(f"X has more than one column named {twice!r}; keep one")

    def name_of(self, column: Any) -> str:
        """A number is a position, unless a pandas column has it as its label."""
        if isinstance(column, str):
            return column
        if column in self._labels:
            return self.names[self._labels.index(column)]
        if not -len(self.names) <= column < len(self.names):
            raise InputError(f"X has {len(self.names)} columns, so none at position {column}")
        return self.names[int(column)]

    def names_of(self, columns: Any) -> list[str]:
        listed = [columns] if isinstance(columns, str | int | np.integer) else columns
        return [self.name_of(column) for column in listed]

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.names:
                raise InputError(f"X has no column {name!r}: {suggestion(name, self.names)}")

    def series(self, name: str) -> pl.Series:
        if name not in self._read:
            self._read[name] = as_series(self._column(name), name)
        return self._read[name]

    def select(self, names: Iterable[str]) -> pl.DataFrame:
        return pl.DataFrame([self.series(name) for name in dict.fromkeys(names)])

    def holds_numbers(self, name: str) -> bool:
        dtype = self._column(name).dtype
        return dtype.is_numeric() if isinstance(dtype, pl.DataType) else dtype.kind in "iuf"

    def holds_times(self, name: str) -> bool:
        dtype = self._column(name).dtype
        return dtype.is_temporal() if isinstance(dtype, pl.DataType) else dtype.kind in "mM"

    def answer(self, names: Sequence[str], made: Mapping[str, Array]) -> Any:
        """A table of this kind, with the `made` columns and this one's own for the other names."""
        if isinstance(self._table, pl.DataFrame):
            columns = [
                pl.Series(name, made[name], nan_to_null=True) if name in made else self._table[name]
                for name in names
            ]
            return like(self._given, pl.DataFrame(columns))
        if is_pandas(self._table):
            arrays = {n: made[n] if n in made else self._column(n).array.copy() for n in names}
            return import_module("pandas").DataFrame(arrays, self._table.index, copy=False)
        numeric = self._table.dtype.kind in "biuf" or all(name in made for name in names)
        matrix = np.empty((self.height, len(names)), float if numeric else object, order="F")
        for index, name in enumerate(names):
            matrix[:, index] = made[name] if name in made else self._column(name)
        return matrix

    def report(self, table: pl.DataFrame) -> Any:
        """A table about this one: pandas for pandas, Arrow for Arrow, and otherwise Polars."""
        return like(self._given, table)

    def _column(self, name: str) -> Any:
        self.require([name])
        index = self.names.index(name)
        return self._table.iloc[:, index] if is_pandas(self._table) else self._table[:, index]
