"""Open a path, or a pandas, Polars or Arrow table, as a `Source`."""

import gzip
import os
import re
import zlib
from collections.abc import Collection, Iterable
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from stream_te.errors import InputError
from stream_te.formats import grids
from stream_te.formats.cells import values_text
from stream_te.formats.faults import Faults
from stream_te.formats.sources import Source
from stream_te.formats.tables import loosely

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "workbook"),
}


def file_format(path: Path) -> tuple[str, bool]:
    """The format that the extension names, and whether it is gzipped."""
    zipped = path.suffix.lower() == ".gz"
    kind = _FORMATS.get((path.with_suffix("") if zipped else path).suffix.lower())
    if kind is None or (zipped and kind not in ("csv", "jsonl")):
        raise InputError(
            f"{path}: the extension must be .csv, .tsv, .jsonl (each may end in .gz), "
            ".parquet or .xlsx"
        )
    return kind, zipped


def is_pandas(table: object) -> bool:
    return any(
        kind.__name__ == "DataFrame" and kind.__module__.startswith("pandas")
        for kind in type(table).__mro__
    )


def open_source(
    given: Any,
    role: str,
    wanted: Collection[str],
    encoding: str | None = None,
    carried: Collection[str] = (),
) -> Source:
    """`wanted` names the columns of interest, if not all. `role` names a table in messages.

    Columns that are only `carried` along may hold anything.
    """
    if isinstance(given, str | os.PathLike):
        return _open_file(Path(given), wanted, encoding, carried)
    if is_pandas(given):
        return _from_pandas(given, role, wanted)
    if isinstance(given, pl.LazyFrame):
        given = given.collect()
    if not isinstance(given, pl.DataFrame):
        if not hasattr(given, "__arrow_c_stream__"):
            raise TypeError(
                f"{role} must be a path or a pandas, Polars or Arrow table, "
                f"not a {type(given).__name__}"
            )
        given = _from_arrow(pa.table(given))
    return Source(role, given, given.height)


def like(model: Any, frame: pl.DataFrame) -> Any:
    """The frame as the same kind of table as `model`; Polars if that is a path."""
    if is_pandas(model):
        return frame.to_pandas()
    if isinstance(model, pa.Table | pa.RecordBatch):
        return frame.to_arrow(compat_level=pl.CompatLevel.oldest())
    return frame


def _open_file(
    path: Path, wanted: Collection[str], encoding: str | None, carried: Collection[str]
) -> Source:
    name, (kind, zipped) = str(path), file_format(path)
    try:
        if kind == "parquet":
            from pyarrow import parquet

            if any(map(_needs_converting, parquet.read_schema(path).types)):
                table = parquet.read_table(path)
                return Source(name, _from_arrow(table), len(table))
            frame = pl.scan_parquet(path.resolve(), glob=False)
            return Source(name, frame, frame.select(pl.len()).collect().item())
        data = gzip.decompress(path.read_bytes()) if zipped else path.read_bytes()
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pa.ArrowException) as error:
        raise InputError(
            f"cannot read {name}: {getattr(error, 'strerror', None) or error}"
        ) from None
    if kind == "workbook":
        from stream_te.formats.workbooks import read_workbook

        return read_workbook(name, data, wanted)
    text = grids.as_utf8(name, data, encoding)
    del data
    return (
        grids.read_csv(name, text, wanted)
        if kind == "csv"
        else _json_lines(name, text, wanted, carried)
    )


def _json_lines(
    name: str, text: bytes, wanted: Collection[str], carried: Collection[str]
) -> Source:
    """Read as messages are, so a file of them gives what the topic gave."""
    from stream_te.formats.messages import MessageReader, array_items, field_names

    lines = array_items(text) or text.splitlines()
    filled = list(map(bool, map(bytes.strip, lines)))
    lines = list(compress(lines, filled))
    first_keys = field_names(lines[:1000])
    names, spelled = wanted or first_keys, set(map(loosely, first_keys))
    table = MessageReader(names, carried=carried).read(lines)
    present = {
        column: table.text(column).to_series()
        for column in names
        if table.text(column).byte_count
        or not lines
        or loosely(column) in spelled
        or re.search(re.escape(f'"{column.rpartition(".")[2]}"'.encode()), text, re.IGNORECASE)
    }
    if table.height and sum(f.column is None for f in table.faults.values()) == table.height:
        _, fault = min(table.faults.items())
        raise InputError(f"{name} is not JSON Lines, one object a line: {fault.cause}")
    numbers = np.flatnonzero(filled) + 1
    return Source(name, pl.DataFrame(present), table.height, numbers, table.faults, typed=False)


def _needs_converting(kind: pa.DataType) -> bool:
    """Polars takes no zone that is a bare offset, and sees a UUID as bytes."""
    return str(getattr(kind, "tz", ""))[:1] in ("+", "-") or isinstance(kind, pa.UuidType)


def _arrow_series(column: Any) -> pl.Series:
    if not _needs_converting(column.type):
        return pl.Series(column)
    if isinstance(column.type, pa.UuidType):
        return values_text(column.to_pylist(), "", Faults()).to_series()
    return pl.Series(column.cast(pa.timestamp(column.type.unit, "UTC")))


def _from_arrow(table: pa.Table) -> pl.DataFrame:
    return pl.DataFrame(
        [_arrow_series(c).alias(n) for n, c in zip(table.column_names, table.columns, strict=True)]
    )


def _from_pandas(table: Any, role: str, wanted: Iterable[str]) -> Source:
    names = {loosely(name) for name in wanted} | {loosely(name.split(".")[0]) for name in wanted}
    indexes = [name for name in table.index.names if loosely(name) in names and name not in table]
    if indexes:
        table = table.reset_index(indexes)
    headers, faults = list(map(str, table.columns)), Faults()
    columns = [
        pandas_series(table.iloc[:, index], faults).alias(str(index))
        if loosely(header) in names
        else pl.repeat(None, len(table), eager=True).alias(str(index))
        for index, header in enumerate(headers)
    ]
    return Source(role, pl.DataFrame(columns), len(table), faults=faults, headers=headers)


def pandas_series(column: Any, faults: Faults) -> pl.Series:
    """Mixed objects go value by value, since Arrow would bend them all to the first one's type."""
    categories = getattr(column.dtype, "categories", None)
    if categories is not None:
        codes = column.cat.codes.to_numpy()
        known = pandas_series(categories.to_series(name=column.name), Faults())
        return known.extend_constant(None, 1)[np.where(codes < 0, len(known), codes)]
    if column.dtype == object:
        try:
            return pl.Series(pa.array(column, pa.large_string(), from_pandas=True))
        except (pa.ArrowException, ValueError):
            pass
    elif not str(column.dtype).startswith(("period", "interval", "Sparse")):
        return _arrow_series(pa.array(column, from_pandas=True))
    values = column.astype(str) if str(column.dtype).startswith("interval") else column
    return values_text(values.tolist(), str(column.name), faults).to_series()
