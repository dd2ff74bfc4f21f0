"""Fields to categories: spelling, then bins, merge maps and crosses."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from stream_te.columns.batches import Cells
from stream_te.columns.compiled import Array, kernel, unsigned
from stream_te.columns.text import Text, cell_at
from stream_te.config import Config
from stream_te.config.features import Binned, Column, Crossed, Merged, field_names
from stream_te.config.sections import AmbiguousComma
from stream_te.errors import ConfigError
from stream_te.formats.amounts import comma_advice, read_amounts
from stream_te.formats.cells import cell_text
from stream_te.formats.faults import Faults, quote
from stream_te.formats.spelling import EXACT, FOLD, LONGEST, digests, respell, respell_values

NOT_AVAILABLE = ("", "na", "null", "nat")
"""What stands for blank where only a number, a time or a label can be meant."""
_BACKSLASH, _BAR = b"\\|"


def bin_names(edges: Sequence[float]) -> list[str]:
    """
    >>> bin_names([18, 25.5])
    ['[-inf, 18)', '[18, 25.5)', '[25.5, inf)']
    """
    return [f"[{low}, {high})" for low, high in pairwise(["-inf", *map(cell_text, edges), "inf"])]


def bin_numbers(values: Array, edges: Sequence[float]) -> Array:
    """The bin of each value. An edge belongs to the bin above it, and NaN to one past the last."""
    return np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values, side="right"))


class Categories:
    def __init__(self, config: Config) -> None:
        self._fields, self._columns = config.fields, config.columns
        self._exact, self._comma = config.exact_fields, config.events.ambiguous_comma
        self.modes = np.array([EXACT if name in self._exact else FOLD for name in config.fields])
        self._groups = {c: self._merge_map(c) for c in config.columns if isinstance(c, Merged)}

    def read(self, fields: Sequence[Text], height: int, faults: Faults) -> tuple[Cells, Array]:
        """All of `Config.columns` from the fields' text, and a digest of each row's fields."""
        text, too_long = respell(fields, height, self.modes)
        for cell in too_long:
            cause = f"the value is longer than the limit of {LONGEST} bytes"
            faults.add([cell % height], self._fields[cell // height], "too_long", lambda _: cause)  # noqa: B023
        cells, hashes = Cells(text, height), digests(text, height)
        if len(self._columns) == len(self._fields):
            return cells, hashes
        made = {
            column: cells.column(i) for i, column in enumerate(self._columns[: len(self._fields)])
        }
        for column in self._columns[len(self._fields) :]:
            if isinstance(column, Binned):
                made[column] = _binned(column, made[column.source], self._comma, faults)
            elif isinstance(column, Merged):
                made[column] = _merged(made[column.source], self._groups[column], column.other)
            elif isinstance(column, Crossed):
                made[column] = _crossed(column, made)
        return Cells(Text.concat(list(made.values())), height), hashes

    def _merge_map(self, column: Merged) -> dict[str, str]:
        mode = EXACT if self._exact & set(field_names(column)) else FOLD
        groups: dict[str, str] = {}
        for group, members in column.groups:
            # A group takes in the category of its own name, however that is spelled.
            for member in respell_values((*members, group), mode):
                if groups.setdefault(member, group) != group:
                    raise ConfigError(
                        f"a merge map puts {member!r} in both {groups[member]!r} and {group!r}"
                    )
        return groups


def _binned(column: Binned, text: Text, comma: AmbiguousComma, faults: Faults) -> Text:
    values = read_amounts(text, comma)
    others = np.flatnonzero(np.isnan(values))
    words, indexes = text.take(others).distinct()
    blank = np.array([word.lower() in (*NOT_AVAILABLE, "nan") for word in words], bool)
    faults.add(
        others[~blank[indexes]], column.source.name, "not_a_number",
        lambda at: f"{quote(text[at])} is not a finite number, and this field has bins"
        + comma_advice(text[at], comma),
    )  # fmt: skip
    return Text.of([*bin_names(column.edges), ""]).take(bin_numbers(values, column.edges))


def _merged(text: Text, groups: dict[str, str], other: str | None) -> Text:
    distinct, indexes = text.distinct()
    merged = [groups.get(cell, other if other and cell else cell) for cell in distinct]
    return Text.of(merged).take(indexes)


def _crossed(column: Crossed, made: dict[Column, Text]) -> Text:
    parts = Text.concat([made[part] for part in column.parts])
    required = np.array([part in column.required for part in column.parts])
    data = np.empty(2 * parts.byte_count + len(parts), np.uint8)
    offsets = np.zeros(len(parts) // len(required) + 1, np.int64)
    _join(parts.data, parts.offsets, required, data, offsets)
    return Text(data[: offsets[-1]], offsets)


@kernel
def _join(data: Array, offsets: Array, required: Array, joined: Array, ends: Array) -> None:
    height = len(ends) - 1
    for row in range(height):
        size, filled, lacking = ends[row], False, False
        for part in range(len(required)):
            start, stop = cell_at(offsets, part * height + row)
            filled, lacking = filled or start < stop, lacking or (required[part] and start == stop)
            for byte in data[start:stop]:
                # Escaped, so that ("a|b", "c") and ("a", "b|c") stay apart.
                joined[unsigned(size)] = _BACKSLASH
                size += byte in (_BACKSLASH, _BAR)
                joined[unsigned(size)] = byte
                size += 1
            joined[unsigned(size)] = _BAR
            size += 1
        ends[row + 1] = size - 1 if filled and not lacking else ends[row]
