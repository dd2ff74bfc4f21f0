"""Answers come in time order, and are written in input order."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from stream_te.columns.compiled import Array
from stream_te.engine.threads import ahead, cores_for

_FRAME_ROWS = 1 << 18
_RUN_ROWS = 1 << 19
_MOST_ROWS_IN_MEMORY = 12_000_000
_HALF = 32
_LOW = (1 << _HALF) - 1
_POSITION = "position"

Run = tuple[pl.DataFrame, Array]
"""Some answers in the order of their positions, and where each output frame's share begins."""


def in_input_order(
    answers: Iterable[pl.DataFrame], answered: Array, wanted: Array, schema: Mapping[str, Any]
) -> Iterator[tuple[int, pl.DataFrame]]:
    """One frame or more, each with its start in `wanted`. `answers` are for the rows `answered`."""
    if not len(wanted):
        yield 0, pl.DataFrame(schema=schema)
    elif np.array_equal(answered, wanted):
        yield from _joined(answers, _FRAME_ROWS)
    else:
        starts = range(0, len(wanted), _FRAME_ROWS)
        runs = _runs(answers, _destinations(answered, wanted, starts), starts)
        regroup = _through_disk if len(wanted) > _MOST_ROWS_IN_MEMORY else _in_memory
        for start, frame in zip(starts, regroup(runs, len(starts)), strict=True):
            order = np.empty(frame.height, np.uint32)
            order[frame.drop_in_place(_POSITION).to_numpy() - start] = np.arange(len(order))
            yield start, _gathered(frame, order)


def _destinations(answered: Array, wanted: Array, starts: range) -> Array:
    """An answer's number and a position that wants it, as the halves of sorted integers."""
    numbers = np.empty(len(answered), np.int32)
    numbers[answered] = np.arange(len(answered), dtype=np.int32)
    pairs = np.arange(len(wanted))
    for start in starts:
        part = slice(start, start + _FRAME_ROWS)
        pairs[part] |= numbers[wanted[part]].astype(np.int64) << _HALF
    pairs.sort()
    return pairs


def _runs(answers: Iterable[pl.DataFrame], destinations: Array, starts: range) -> Iterator[Run]:
    for first, frame in _joined(answers, _RUN_ROWS):
        ends = destinations.searchsorted([first << _HALF, (first + frame.height) << _HALF])
        own = destinations[slice(*ends)]
        own = np.sort((own & _LOW) << _HALF | own >> _HALF)
        positions = own >> _HALF
        run = _gathered(frame, (own & _LOW) - first)
        del frame  # a run is a hundred megabytes or more, so none outstays its use
        run.insert_column(run.width, pl.Series(_POSITION, positions))
        yield run, positions.searchsorted([*starts, starts.stop])
        del run


def _gathered(frame: pl.DataFrame, rows: Array) -> pl.DataFrame:
    """Column by column, so that no second copy of the whole is made."""
    picks = pl.Series(rows, dtype=pl.get_index_type())
    columns = ahead(lambda column: column.rechunk()[picks], frame, cores_for(len(rows)))
    return pl.DataFrame(list(columns))


def _in_memory(runs: Iterable[Run], frames: int) -> Iterator[pl.DataFrame]:
    held = list(runs)
    for at in range(frames):
        yield pl.concat(run[bounds[at] : bounds[at + 1]] for run, bounds in held)


def _through_disk(runs: Iterable[Run], frames: int) -> Iterator[pl.DataFrame]:
    """The file has no name, so not even a killed process leaves answers behind."""
    import pyarrow as pa

    with tempfile.TemporaryFile() as file:
        shares: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for run, bounds in runs:
            table = run.to_arrow(compat_level=pl.CompatLevel.oldest())
            schema = table.schema
            for at in np.flatnonzero(np.diff(bounds)).tolist():
                for batch in table[bounds[at] : bounds[at + 1]].to_batches():
                    shares[at].append((file.tell(), file.write(batch.serialize())))
            del run, table
        for at in range(frames):
            batches = []
            for offset, size in shares.pop(at):
                file.seek(offset)
                batches.append(pa.ipc.read_record_batch(pa.py_buffer(file.read(size)), schema))
            yield pl.DataFrame(pa.Table.from_batches(batches).combine_chunks())


def _joined(frames: Iterable[pl.DataFrame], rows: int) -> Iterator[tuple[int, pl.DataFrame]]:
    start, height = 0, 0
    parts: list[pl.DataFrame] = []
    for frame in frames:
        parts.append(frame)
        height += frame.height
        if height >= rows:
            yield start, _drained(parts)
            start, height = start + height, 0
    if height:
        yield start, _drained(parts)


def _drained(parts: list[pl.DataFrame]) -> pl.DataFrame:
    """Leaves the consumer as the only holder."""
    whole = pl.concat(parts)
    parts.clear()
    return whole
