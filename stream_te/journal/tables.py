"""The journal's tables, as a step writes them and as they are read."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from stream_te.columns.batches import NO_TIME, VOID
from stream_te.columns.compiled import Array
from stream_te.columns.text import Text

FIELD_PREFIX = "field_"

Columns = dict[str, Array | Text]
Packed = dict[str, list[bytes | memoryview]]
"""A table's columns as buffers: the values, or for text the lengths and then the bytes."""

_TIME = pl.Datetime("us", "UTC")
# Every table also has `step`. An application's `number` is its place among all ever admitted.
SCHEMAS: dict[str, dict[str, pl.DataType]] = {
    "applications": {"number": pl.Int64(), "id": pl.String(), "time": _TIME, "status": pl.Int8()},
    "labels": {"application": pl.Int64(), "known": _TIME, "value": pl.Int64()},
    "answers": {"application": pl.Int64(), "status": pl.Int8(), "stale": pl.Boolean()},
    "recalls": {"application": pl.Int64()},
    "waits": {
        "ticket": pl.Int64(),
        "id": pl.String(),
        "known": _TIME,
        "value": pl.Int64(),
        "since": _TIME,
        "verdict": pl.Int8(),
        "over": pl.Boolean(),
    },
    "warnings": {"key": pl.String(), "message": pl.String()},
}


def schema(table: str, fields: Sequence[str]) -> dict[str, pl.DataType]:
    own = {FIELD_PREFIX + name: pl.String() for name in fields} if table == "applications" else {}
    return SCHEMAS[table] | own


def pack(table: str, columns: Columns) -> Packed:
    packed: Packed = {}
    for name, column in columns.items():
        if isinstance(column, Text):
            data = column.data[column.offsets[0] : column.offsets[-1]]
            packed[name] = [column.lengths().astype("<u4").data, data.data]
        else:
            packed[name] = [np.ascontiguousarray(column, _stored_as(SCHEMAS[table][name])).data]
    return packed


def unpack(table: str, fields: Sequence[str], steps: Mapping[int, Packed]) -> pl.DataFrame:
    """One frame from the buffers of many steps. A void and an absent time become null."""
    columns: list[pl.Series] = []
    for name, dtype in schema(table, fields).items():
        buffers = [packed[name] for packed in steps.values()]
        stored = np.dtype("<u4") if dtype == pl.String else _stored_as(dtype)
        values = np.frombuffer(b"".join(buffer[0] for buffer in buffers), stored)
        if not columns:
            heights = [len(buffer[0]) // stored.itemsize for buffer in buffers]
            columns.append(pl.Series("step", np.repeat(np.array(list(steps), np.int64), heights)))
        if dtype == pl.String:
            data = np.frombuffer(b"".join(buffer[1] for buffer in buffers), np.uint8)
            offsets = np.concatenate([[0], np.cumsum(values, dtype=np.int64)])
            columns.append(Text(data, offsets).to_series(name))
        else:
            series, null = pl.Series(name, values), _null_for(name, dtype)
            columns.append((series.replace(null, None) if null else series).cast(dtype))
    return pl.DataFrame(columns)


def numbers(column: pl.Series) -> Array:
    """A column as the ledger has it."""
    null = _null_for(column.name, column.dtype)
    physical = column.to_physical()
    return (physical.fill_null(null) if null else physical).to_numpy(writable=True)


def _stored_as(dtype: pl.DataType) -> np.dtype[np.generic]:
    return np.dtype("i1" if dtype in (pl.Int8, pl.Boolean) else "<i8")


def _null_for(name: str, dtype: pl.DataType) -> int | None:
    return NO_TIME if dtype == _TIME else VOID if name == "value" else None
