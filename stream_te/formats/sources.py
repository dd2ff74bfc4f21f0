"""A file or a table in memory, opened and ready to be read in chunks."""

from collections import defaultdict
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
        self._places: dict[tuple[bool, str], list[int]] = defaultdict(list)
        for place, header in enumerate(self.headers or self.schema.names()):
            self._places[True, header].append(place)
            self._places[False, loosely(header)].append(place)

    def find(self, name: str) -> pl.Expr | None:
        """The column of this name, in any case if not as written, or at this dotted path."""
        if (place := self._place(name)) is not None:
            return pl.nth(place).alias(name)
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
            if self._place(name) is None and self.find(name) is None:
                hint = suggestion(name, self.headers or self.schema.names())
                raise InputError(f"{self.name} has no column {name!r} ({setting}): {hint}")

    def select(self, names: Iterable[str]) -> pl.LazyFrame:
        """Those of the named columns that exist."""
        columns = map(self.find, dict.fromkeys(names))
        return self.frame.lazy().select(column for column in columns if column is not None)

    def collect(self, names: Iterable[str]) -> pl.DataFrame:
        """`select`, carried out. Planning a query takes longer than encoding a small table."""
        places = {name: self._place(name) for name in names}
        if isinstance(self.frame, pl.LazyFrame) or any("." in name for name in places):
            return self.select(places).collect()
        column = self.frame.to_series
        return pl.DataFrame({name: column(at) for name, at in places.items() if at is not None})

    def carried(self, names: Iterable[str]) -> pl.DataFrame:
        """Columns to copy to an output. Text that is all numbers or booleans becomes so."""
        frame = self.collect(names)
        return frame if self.typed else pl.DataFrame(list(map(_as_numbers, frame)))

    def tables(self, names: Iterable[str]) -> Iterator[tuple[int, FrameTable]]:
        """Chunks of the named columns, each with the position of its first row."""
        start = 0
        positions = np.sort(np.fromiter(self.faults, np.int64))
        try:
            chunks = (
                self.collect(names).iter_slices(_CHUNK_ROWS)
                if isinstance(self.frame, pl.DataFrame) or self.height <= _CHUNK_ROWS
                else self.select(names).collect_batches(chunk_size=_CHUNK_ROWS)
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

    def _place(self, name: str) -> int | None:
        found = self._places.get((True, name)) or self._places.get((False, loosely(name)), [])
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns named {name!r}; keep one")
        return found[0] if found else None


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
