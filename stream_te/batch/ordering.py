"""Answers come in time order, and are written in input order."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from stream_te.columns.compiled import Array

_FRAME_ROWS = 1 << 18


def in_input_order(
    answers: Iterable[pl.DataFrame], answered: Array, wanted: Array, schema: Mapping[str, Any]
) -> Iterator[tuple[int, pl.DataFrame]]:
    """One frame or more, each with its start in `wanted`. `answers` are for the rows `answered`."""
    if not len(wanted):
        yield 0, pl.DataFrame(schema=schema)
    elif np.array_equal(answered, wanted):
        yield from _gathered(answers)
    else:
        places = np.empty(len(answered), np.uint32)
        places[answered] = np.arange(len(answered), dtype=np.uint32)
        columns = pl.concat(answers).get_columns()
        # One column at a time, so that the values are never held twice.
        frame = pl.DataFrame([columns.pop(0).rechunk() for _ in range(len(columns))])
        for start in range(0, len(wanted), _FRAME_ROWS):
            yield start, frame[pl.Series(places[wanted[start : start + _FRAME_ROWS]])]


def _gathered(frames: Iterable[pl.DataFrame]) -> Iterator[tuple[int, pl.DataFrame]]:
    start, height = 0, 0
    parts: list[pl.DataFrame] = []
    for frame in frames:
        parts.append(frame)
        height += frame.height
        if height >= _FRAME_ROWS:
            yield start, pl.concat(parts)
            start, height, parts = start + height, 0, []
    if height:
        yield start, pl.concat(parts)
