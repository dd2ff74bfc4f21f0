"""Three shapes of input, one way to ask them for columns."""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl

from stream_te.columns.text import Text
from stream_te.formats.cells import cell_text, presentable, series_strings, values_text
from stream_te.formats.faults import Fault, Faults

_FEW_ROWS = 16


@lru_cache(maxsize=1024)
def loosely(name: Hashable) -> str:
    """A column's name, less what people change without meaning to."""
    return re.sub(r"[\s_-]+", " ", str(name).strip()).casefold()


class Table(ABC):
    """A column that the table lacks is blank. `faults` grows as the table is decoded."""

    def __init__(self, height: int, faults: Faults | None = None) -> None:
        self.height = height
        self.faults = Faults() if faults is None else faults

    @abstractmethod
    def text(self, name: str) -> Text: ...

    @abstractmethod
    def record(self, position: int) -> dict[str, Any]: ...

    def texts(self, names: Sequence[str]) -> list[Text]:
        """The columns, in blocks of one or more laid end to end."""
        return [self.text(name) for name in names]

    def times(self, name: str) -> Text | pl.Series:
        return self.text(name)


class FrameTable(Table):
    def __init__(self, frame: pl.DataFrame, faults: Faults | None = None) -> None:
        super().__init__(frame.height, faults)
        self.frame = frame

    def text(self, name: str) -> Text:
        if name not in self.frame:
            return Text(np.zeros(0, np.uint8), np.zeros(self.height + 1, np.int64))
        return Text.from_series(series_strings(self.frame[name]))

    def record(self, position: int) -> dict[str, Any]:
        return self._presentable.row(position, named=True)

    @cached_property
    def _presentable(self) -> pl.DataFrame:
        return pl.DataFrame(list(map(presentable, self.frame)))

    def times(self, name: str) -> Text | pl.Series:
        if name in self.frame and self.frame[name].dtype in (pl.Datetime, pl.Date):
            return self.frame[name]
        return self.text(name)


class ValueTable(Table):
    """Lists of Python values, by column."""

    def __init__(
        self, columns: Mapping[str, Sequence[Any]], height: int, faults: Faults | None = None
    ) -> None:
        super().__init__(height, faults)
        self.columns = columns

    @classmethod
    def of_records(
        cls, records: Sequence[Any], names: Iterable[str], faults: Faults | None = None
    ) -> "ValueTable":
        faults = Faults() if faults is None else faults
        if not all(type(record) is dict or isinstance(record, Mapping) for record in records):
            records = [_mapping(record, at, faults) for at, record in enumerate(records)]
        columns = {
            name: [record[name] if name in record else find(record, name) for record in records]
            for name in names
        }
        return cls(columns, len(records), faults)

    def text(self, name: str) -> Text:
        return self.texts([name])[0]

    def texts(self, names: Sequence[str]) -> list[Text]:
        if self.height <= _FEW_ROWS:
            values = [value for name in names for value in self.columns[name]]
            try:
                return [Text.of([v if type(v) is str else cell_text(v) for v in values])]
            except (TypeError, ValueError):
                pass  # the general way names the culprit
        return [values_text(self.columns[name], name, self.faults) for name in names]

    def record(self, position: int) -> dict[str, Any]:
        return {name: values[position] for name, values in self.columns.items()}


class TextTable(Table):
    """Columns that are text already."""

    def __init__(self, columns: Mapping[str, Text], height: int, faults: Faults) -> None:
        super().__init__(height, faults)
        self._columns = columns

    @classmethod
    def of(cls, pieces: Iterable[Table], names: Sequence[str]) -> "TextTable":
        """Tables, one under another."""
        parts, height, faults = [], 0, Faults()
        for piece in pieces:
            parts.append([piece.text(name) for name in names])
            faults.update({height + at: fault for at, fault in piece.faults.items()})
            height += piece.height
        columns = map(Text.concat, zip(*parts, strict=True))
        return cls(dict(zip(names, columns, strict=True)), height, faults)

    def text(self, name: str) -> Text:
        return self._columns[name]

    def record(self, position: int) -> dict[str, Any]:
        return {name: column[position] for name, column in self._columns.items()}


def find(record: Mapping[Any, Any], name: str) -> Any:
    """A field by its name in any case, or by a dotted path. None if there is no such field."""
    if name in record:
        return record[name]
    wanted = loosely(name)
    for key, value in record.items():
        if loosely(key) == wanted:
            return value
    head, dot, rest = name.partition(".")
    inner = find(record, head) if dot else None
    return find(inner, rest) if isinstance(inner, Mapping) else None


def _mapping(record: object, position: int, faults: Faults) -> Mapping[Any, Any]:
    if isinstance(record, Mapping):
        return record
    cause = f"a record must be an object of fields, not a {type(record).__name__}"
    faults.setdefault(position, Fault(None, "not_an_object", cause))
    return {}
