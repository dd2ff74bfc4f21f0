"""Write frames to a file that appears whole or not at all."""

import gzip
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl

from stream_te.errors import InputError
from stream_te.formats.readers import file_format
from stream_te.formats.times import ISO_FORMAT

WORKBOOK_ROWS = 1_048_575
Frames = Iterable[pl.DataFrame]
_ISO_TIMES = (
    pl.selectors.datetime(time_zone="*").dt.convert_time_zone("UTC").dt.to_string(ISO_FORMAT)
)


@contextmanager
def whole_file(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only if the block ends well."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_output(path: Path, rows: int = 0) -> None:
    """Refuse, before any work, a format that cannot be written or cannot hold the rows."""
    if file_format(path)[0] == "workbook":
        if path.suffix.lower() != ".xlsx":
            raise InputError(f"{path}: of workbooks, only .xlsx can be written")
        if rows > WORKBOOK_ROWS:
            raise InputError(f"{path}: a sheet holds {WORKBOOK_ROWS:,} rows; use .csv or .parquet")


def write_frames(path: Path, frames: Frames, files: ExitStack) -> None:
    """Write one or more frames of one schema. The file appears when `files` closes well."""
    kind, zipped = file_format(path)
    file = files.enter_context(whole_file(path))
    if kind == "parquet":
        _parquet(file, frames)
    elif kind == "workbook":
        _workbook(file, frames)
    else:
        with ExitStack() as stack:
            target: Any = stack.enter_context(gzip.open(file, "wb", 3)) if zipped else file
            for index, frame in enumerate(frames):
                for name, dtype in frame.schema.items():
                    nested = dtype == pl.Duration or (
                        dtype.is_nested() and dtype != pl.List(pl.String)
                    )
                    if dtype == pl.Binary or (nested and kind == "csv"):
                        raise InputError(
                            f"{path} cannot hold the {dtype} column {name!r}; use .parquet"
                        )
                if kind == "jsonl":
                    with_iso_times(frame).write_ndjson(target)
                else:
                    separator = "\t" if ".tsv" in path.name.lower() else ","
                    _flat(frame).write_csv(target, include_header=index == 0, separator=separator)


def with_iso_times(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(_ISO_TIMES)


def json_lines(frame: pl.DataFrame) -> list[bytes]:
    lines = pl.struct(pl.all()).struct.json_encode().cast(pl.Binary)
    # The streaming engine shares the rows out among the cores, and keeps their order.
    query = frame.lazy().with_columns(_ISO_TIMES).select(lines)
    return query.collect(engine="streaming").to_series().to_list()


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """For formats without lists or zones. Lists of words are joined by commas."""
    joined = pl.col(pl.List(pl.String)).list.join(",").replace("", None)
    return with_iso_times(frame).with_columns(joined)


def _parquet(file: IO[bytes], frames: Frames) -> None:
    import pyarrow.parquet as pq

    tables = (frame.to_arrow(compat_level=pl.CompatLevel.oldest()) for frame in frames)
    first = next(tables)
    # Encodings are nearly all different and do not compress, so trying only costs time.
    packed = {f.name: "none" if f.type == "double" else "snappy" for f in first.schema}
    timed = [f.name for f in first.schema if str(f.type).startswith("timestamp")]
    with pq.ParquetWriter(
        file, first.schema, compression=packed, use_dictionary=False, write_statistics=timed
    ) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


class _EveryDigit(float):
    """XlsxWriter formats 16 digits, and a float needs up to 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self)


def _workbook(file: IO[bytes], frames: Frames) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(
        file, {"constant_memory": True, "nan_inf_to_errors": True}
    ) as workbook:
        sheet, row = workbook.add_worksheet(), 1
        for frame in map(_flat, frames):
            if row == 1:
                for column, name in enumerate(frame.columns):
                    sheet.write_string(0, column, name)
            writers = [_cell_writer(sheet, dtype) for dtype in frame.dtypes]
            for cells in frame.iter_rows():
                for column, cell in enumerate(cells):
                    if cell is not None and writers[column](row, column, cell):
                        raise InputError(
                            f"row {row + 1} does not fit a sheet; use .csv or .parquet"
                        )
                row += 1


def _cell_writer(sheet: Any, dtype: pl.DataType) -> Callable[[int, int, Any], int]:
    """Text goes in as text, so that nothing becomes a formula, a link or a rounded number."""

    def write(row: int, column: int, cell: Any) -> int:
        if dtype.is_float() or (dtype.is_integer() and abs(cell) < 10**15):
            return int(
                sheet.write_number(row, column, _EveryDigit(cell) if dtype.is_float() else cell)
            )
        text = str(cell)
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter takes this for markup of its own, and would not escape it.
            return int(sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:]))
        return int(sheet.write_string(row, column, text))

    return write
