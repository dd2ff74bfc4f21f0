"""Answers come in time order, and are written in input order."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stream_te.columns.compiled import Array

_FRAME_ROWS = 1 << 18
_RUN_ROWS = 1 << 21
_MOST_ROWS_IN_MEMORY = 12_000_000


def in_input_order(
    answers: Iterable[pl.DataFrame], answered: Array, wanted: Array, schema: Mapping[str, Any]
) -> Iterator[tuple[int, pl.DataFrame]]:
    """One frame or more, each with its start in `wanted`. `answers` are for the rows `answered`."""
    if not len(wanted):
        yield 0, pl.DataFrame(schema=schema)
    elif np.array_equal(answered, wanted):
        yield from _joined(answers, _FRAME_ROWS)
    else:
        places = np.empty(len(answered), np.int32)
        places[answered] = np.arange(len(answered), dtype=np.int32)
        places = places[wanted]
        yield from _reordered(answers, places)


def _reordered(
    answers: Iterable[pl.DataFrame], places: Array
) -> Iterator[tuple[int, pl.DataFrame]]:
    """Put runs of answers in order one by one, on disk if they are many, and then interleave them."""
    with ExitStack() as stack:
        spills = len(places) > _MOST_ROWS_IN_MEMORY
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())) if spills else None
        runs, run_of = [], np.empty(len(places), np.uint16)
        for number, (start, frame) in enumerate(_joined(answers, _RUN_ROWS)):
            own = (places >= start) & (places < start + frame.height)
            run_of[own] = number
            run = frame.rechunk()[places[own] - start]
            if folder:
                run.write_ipc(folder / str(number))
            runs.append(pl.scan_ipc(folder / str(number)) if folder else run.lazy())
        taken = np.zeros(len(runs), np.int64)
        for start in range(0, len(places), _FRAME_ROWS):
            sources = run_of[start : start + _FRAME_ROWS]
            counts = np.bincount(sources, minlength=len(runs))
            parts = map(pl.LazyFrame.slice, runs, taken.tolist(), counts.tolist())
            taken += counts
            order = np.empty(len(sources), np.int64)
            order[np.argsort(sources, stable=True)] = np.arange(len(sources))
            yield start, pl.concat(parts).collect().rechunk()[order]


def _joined(frames: Iterable[pl.DataFrame], rows: int) -> Iterator[tuple[int, pl.DataFrame]]:
    start, height = 0, 0
    parts: list[pl.DataFrame] = []
    for frame in frames:
        parts.append(frame)
        height += frame.height
        if height >= rows:
            yield start, pl.concat(parts)
            start, height, parts = start + height, 0, []
    if height:
        yield start, pl.concat(parts)
