"""A file or a table in memory, opened and ready to be read in chunks."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from stream_te.columns.compiled import Array
from stream_te.config.parse import suggestion
from stream_te.errors import InputError, Reject
from stream_te.formats.faults import Fault, Faults
from stream_te.formats.tables import FrameTable, loosely

_CHUNK_ROWS = 1 << 17


@dataclass
class Source:
    """`faults` has the rows that could not be split into columns, which are blank in `frame`.

    `row_numbers` are those that an editor or a spreadsheet shows; without them rows count from 1.
    `typed` is false where the format has nothing but text.
    """

    name: str
    frame: pl.DataFrame | pl.LazyFrame
    height: int
    row_numbers: Array | None = None
    faults: Faults = field(default_factory=Faults)
    typed: bool = True
    headers: list[str] | None = None
    """The columns' names, if those of `frame` had to be made unique."""

    def __post_init__(self) -> None:
        self.schema = self.frame.collect_schema()

    def find(self, name: str) -> pl.Expr | None:
        """The column of this name, in any case if not as written, or at this dotted path."""
        columns = list(zip(self.headers or self.schema.names(), self.schema.names(), strict=True))
        found = [own for header, own in columns if header == name] or [
            own for header, own in columns if loosely(header) == loosely(name)
        ]
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns named {name!r}; keep one")
        if found:
            return pl.nth(self.schema.names().index(found[0])).alias(name)
        head, *rest = name.split(".")
        if not rest or head not in self.schema:
            return None
        column, dtype = pl.col(head), self.schema[head]
        for part in rest:
            if not isinstance(dtype, pl.Struct) or part not in dtype.to_schema():
                return None
            column, dtype = column.struct.field(part), pl.Schema(dtype.to_schema())[part]
        return column.alias(name)

    def require(self, names: Mapping[str, str]) -> None:
        """Raise unless each name is a column. The values say which setting asks for it."""
        for name, setting in names.items():
            if self.find(name) is None:
                hint = suggestion(name, self.headers or self.schema.names())
                raise InputError(f"{self.name} has no column {name!r} ({setting}): {hint}")

    def select(self, names: Iterable[str]) -> pl.LazyFrame:
        """Those of the named columns that exist."""
        columns = map(self.find, dict.fromkeys(names))
        return self.frame.lazy().select(column for column in columns if column is not None)

    def carried(self, names: Iterable[str]) -> pl.DataFrame:
        """Columns to copy to an output. Text that is all numbers or booleans becomes so."""
        frame = self.select(names).collect()
        return frame if self.typed else pl.DataFrame(list(map(_as_numbers, frame)))

    def tables(self, names: Iterable[str]) -> Iterator[tuple[int, FrameTable]]:
        """Chunks of the named columns, each with the position of its first row."""
        selected, start = self.select(names), 0
        positions = np.sort(np.fromiter(self.faults, np.int64))
        try:
            chunks = (
                selected.collect().iter_slices(_CHUNK_ROWS)
                if isinstance(self.frame, pl.DataFrame) or self.height <= _CHUNK_ROWS
                else selected.collect_batches(chunk_size=_CHUNK_ROWS)
            )
            for chunk in chunks:
                inside = positions[slice(*positions.searchsorted([start, start + chunk.height]))]
                faults = Faults({at - start: self.faults[at] for at in inside.tolist()})
                yield start, FrameTable(chunk, faults)
                start += chunk.height
        except (pl.exceptions.PolarsError, OSError) as error:
            raise InputError(f"{self.name} is damaged: {error}") from None

    def reject(self, position: int, fault: Fault, record: Any = None) -> Reject:
        row = position + 1 if self.row_numbers is None else int(self.row_numbers[position])
        return Reject(self.name, row, *fault, record)


def _as_numbers(column: pl.Series) -> pl.Series:
    """Unless that could change one: a code with leading zeros, or more digits than a float has."""
    column = column.replace("", None)
    for pattern, dtype in (
        (r"^-?(0|[1-9][0-9]{0,17})$", pl.Int64),
        (r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?$", pl.Float64),
    ):
        if column.null_count() < len(column) and column.str.contains(pattern).all():
            return column.cast(dtype)
    return (
        column == "true"
        if column.null_count() < len(column) and column.is_in(["true", "false"]).all()
        else column
    )
