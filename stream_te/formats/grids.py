"""Grids of text as people save them: a title, empty rows, and in CSV any common separator."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from stream_te.columns.compiled import Array
from stream_te.errors import InputError
from stream_te.formats.faults import Fault, Faults
from stream_te.formats.sources import Source
from stream_te.formats.tables import loosely

_SEPARATORS = ",;\t|"
ROWS_ABOVE_HEADER = 50
_MARK = "\ufeff"
_SAMPLE_BYTES = 1 << 17
_BLOCK_BYTES = 1 << 24


def as_utf8(name: str, data: bytes, encoding: str | None) -> bytes:
    encoding = encoding or json.detect_encoding(data)
    try:
        text = data.decode(encoding)
        return (
            data if encoding == "utf-8" and text[:1] != _MARK else text.removeprefix(_MARK).encode()
        )
    except LookupError:
        raise InputError(f"{encoding!r} is not the name of a text encoding") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: the text is not {error.encoding}; name its encoding, "
            "as in --encoding gb18030 or --encoding windows-1252"
        ) from None


def read_csv(name: str, text: bytes, wanted: Collection[str]) -> Source:
    sample = text[:_SAMPLE_BYTES].decode(errors="ignore")
    candidates = []
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator)
        rows = [(row, reader.line_num) for row in islice(reader, ROWS_ABOVE_HEADER + 1)]
        score, index = header_among([row for row, _ in rows], wanted)
        candidates.append((score, separator, rows[index:], index))
    _, separator, rows, above = max(candidates, key=lambda candidate: candidate[0])
    if not rows or not any(rows[0][0]):
        raise InputError(f"{name} is empty: it has no header")
    (headers, lines), named = rows[0], len(rows[0][0])
    while not headers[named - 1].strip():
        named -= 1
    # A separator may trail the header, the rows, or both.
    first = next((row for row, _ in rows[1:] if any(row)), headers)
    width = len(first) if len(first) >= named and not any(first[len(headers) :]) else len(headers)
    head = "".join(islice(io.StringIO(sample, newline=""), lines))
    body = memoryview(text)[len(head.encode()) :]
    try:
        # An unclosed quote would swallow the rest in silence. Here it swallows a row that we miss.
        ending = f"\n{separator * (width - 1)}\n".encode()
        table, ragged = _split(b"".join([body, ending]), separator, width)
    except pa.ArrowInvalid as error:
        raise InputError(f"{name} cannot be read as CSV; is a quote left open? ({error})") from None
    frame, faults = _with_ragged_rows(pl.DataFrame(table), ragged, separator, named)
    if b'"' in text and any(column.str.contains_any(["\n", "\r"]).any() for column in frame):
        _check_quotes(name, str(body, "utf-8"), separator, lines)
    if frame.height - 1 in faults or any(frame.row(-1)):
        raise InputError(
            f"{name}, row {above + 1 + frame.height}: a quote is opened and never closed"
        )
    return grid_source(name, frame, [*headers, *[""] * width][:width], above + 2, faults)


def _split(body: bytes, separator: str, width: int) -> tuple[pa.Table, dict[int, str]]:
    """The rows with this many fields, and the others by their position."""
    from pyarrow import csv as arrow_csv

    names, ragged = [str(index) for index in range(width)], {}

    def set_aside(row: Any) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    def read(*, in_threads: bool) -> pa.Table:
        return arrow_csv.read_csv(
            pa.py_buffer(body),
            arrow_csv.ReadOptions(use_threads=in_threads, block_size=_BLOCK_BYTES, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False,
                invalid_row_handler=None if in_threads else set_aside,
            ),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())),
        )  # fmt: skip

    # Threads do not know the numbers of their rows, so they serve only a file without ragged ones.
    with suppress(pa.ArrowInvalid):
        return read(in_threads=True), {}
    return read(in_threads=False), ragged


def header_among(
    rows: Sequence[Sequence[str]], wanted: Iterable[str]
) -> tuple[tuple[int, int], int]:
    """The score and index of the first row with the most wanted names, else the most words."""
    names = set(map(loosely, wanted))
    scores = [
        (
            len(names & set(map(loosely, row))),
            sum(bool(re.match(r"\s*[^\s\d-]", cell)) for cell in row),
        )
        for row in rows
    ]
    best = max(scores, default=(0, 0))
    return best, scores.index(best) if scores else 0


def _check_quotes(name: str, body: str, separator: str, lines_above: int) -> None:
    """A value over several lines may be a stray quote that has swallowed rows."""
    lines = list(io.StringIO(body, newline=""))
    reader, start = csv.reader(lines, delimiter=separator, strict=True), 0
    while start < len(lines):
        try:
            next(reader, None)
        except csv.Error:
            if reader.line_num > start + 1:
                raise InputError(
                    f"{name}, line {lines_above + start + 1}: a quote is opened and not properly closed"
                ) from None
        start = reader.line_num


def _with_ragged_rows(
    frame: pl.DataFrame, ragged: dict[int, str], separator: str, named: int
) -> tuple[pl.DataFrame, Faults]:
    """Put back the rows that had another number of fields. Spare empty fields are no fault."""
    faults = Faults()
    if not ragged:
        return frame, faults
    rows = []
    for position, line in ragged.items():
        try:
            cells = next(csv.reader(io.StringIO(line, newline=""), delimiter=separator), [])
        except csv.Error:
            cells = [line]
        if any(map(str.strip, cells if len(cells) < named else cells[frame.width :])):
            cause = f"the row has {len(cells)} fields where the header has {named}: {line[:200]!r}"
            faults[position] = Fault(None, "ragged_row", cause)
        rows.append([*cells, *[""] * frame.width][: frame.width])
    regular = np.ones(frame.height + len(ragged), bool)
    regular[list(ragged)] = False
    order = np.argsort(np.concatenate([np.flatnonzero(regular), list(ragged)]))
    return pl.concat([frame, pl.DataFrame(rows, frame.schema, orient="row")])[order], faults


def grid_source(
    name: str, frame: pl.DataFrame, headers: list[str], first_row: int, faults: Faults
) -> Source:
    """Empty rows go; the others keep their numbers."""
    blank: Array = np.arange(frame.height)
    for column in frame:
        cells = column if len(blank) == frame.height else column[blank]
        blank = blank[(cells.str.strip_chars() == "").to_numpy()]
    filled = np.ones(frame.height, bool)
    filled[blank] = False
    filled[list(faults)] = True
    kept = np.flatnonzero(filled)
    faults = Faults({int(kept.searchsorted(at)): fault for at, fault in faults.items()})
    frame = frame.head(len(kept)) if filled[: len(kept)].all() else frame.filter(filled)
    return Source(name, frame, frame.height, kept + first_row, faults, typed=False, headers=headers)
