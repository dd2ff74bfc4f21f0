"""Each column's categories, as the core spells them, and their codes."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from stream_te.columns.batches import Cells
from stream_te.columns.compiled import Array
from stream_te.columns.dictionary import Dictionary
from stream_te.columns.text import Text
from stream_te.config import Config
from stream_te.config.features import Column, Field
from stream_te.engine.threads import ahead, cores_for
from stream_te.formats.categories import Categories
from stream_te.formats.tables import FrameTable
from stream_te.modelling.frames import raise_faults

MISSING, UNSEEN = 0, -1
Codes = dict[Column, Array]

_CHUNK_ROWS = 1 << 16


class Vocabulary:
    def __init__(self, config: Config, known: Sequence[Text] | None = None) -> None:
        self._config, self._categories = config, Categories(config)
        self._dictionaries = {column: Dictionary() for column in config.columns}
        for index, dictionary in enumerate(self._dictionaries.values()):
            dictionary.codes(known[index] if known else Text.of([""]))

    def __reduce__(self) -> tuple[type["Vocabulary"], tuple[Config, list[Text]]]:
        # The hash tables are mostly empty room, and are soon built again.
        return Vocabulary, (self._config, [self.names(column) for column in self._dictionaries])

    def size(self, column: Column) -> int:
        return self._dictionaries[column].size

    def names(self, column: Column) -> Text:
        return self._dictionaries[column].text()

    def blank(self, height: int) -> Codes:
        return {column: np.zeros(height, np.int32) for column in self._dictionaries}

    def fill(self, codes: Codes, start: int, cells: Cells, *, add: bool) -> None:
        for index, (column, dictionary) in enumerate(self._dictionaries.items()):
            found = dictionary.codes(cells.column(index), add=add)
            codes[column][start : start + cells.height] = found

    def read(self, frame: pl.DataFrame, *, add: bool) -> Codes:
        """Without `add`, a new category is UNSEEN. A field that the frame lacks is missing."""

        def decode(start: int) -> tuple[int, Cells]:
            table = FrameTable(frame.slice(start, _CHUNK_ROWS))
            fields = table.texts(self._config.fields)
            cells, _ = self._categories.read(fields, table.height, table.faults)
            raise_faults("X", table.faults, start)
            return start, cells

        codes, starts = self.blank(frame.height), range(0, frame.height, _CHUNK_ROWS)
        for start, cells in ahead(decode, starts, cores_for(frame.height)):
            self.fill(codes, start, cells, add=add)
        return codes


def code_columns(frame: pl.DataFrame, exact: Sequence[str] = ()) -> list[tuple[Array, Text]]:
    """The codes and the categories of each column, whatever it is called."""
    names = [f"x{index}" for index in range(frame.width)]
    kept = [name for name, own in zip(names, frame.columns, strict=True) if own in exact]
    vocabulary = Vocabulary(Config({"encoding": {"features": names, "exact": kept}}))
    codes = vocabulary.read(frame.rename(dict(zip(frame.columns, names, strict=True))), add=True)
    return [(codes[Field(name)], vocabulary.names(Field(name))) for name in names]


def linked_groups(entities: Sequence[Array]) -> Array:
    """A number for each row, the same for rows that share an entity directly or through others.

    Rows whose entity is missing have nothing in common.
    """
    height = size = len(entities[0])
    rows, nodes = [], []
    for codes in entities:
        rows.append(np.flatnonzero(codes != MISSING))
        nodes.append(size + codes[rows[-1]].astype(np.int64))
        size += int(codes.max()) + 1
    ends = np.concatenate(rows), np.concatenate(nodes)
    links = coo_array((np.ones(len(ends[0]), bool), ends), (size, size))
    groups: Array = connected_components(links, directed=False)[1][:height]
    return groups
