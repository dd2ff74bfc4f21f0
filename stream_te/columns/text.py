"""A column of UTF-8 text in two flat arrays. Missing is the same as empty."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from stream_te.columns.compiled import Array, inlined, kernel, load_word, store_word, unsigned

SLACK = 8
"""Bytes are copied a word at a time, so a buffer needs this many to spare."""

SEPARATOR = "\0"
"""Joining is the quickest way out of Python's strings. Text seldom holds this character."""

_MIX = np.uint64(0x9E3779B97F4A7C15)
_ALL_BITS = np.uint64(2**64 - 1)
_FEW = 16
_WORTH_POLARS = 256
_NO_BYTES = np.zeros(0, np.uint8)


class Text:
    """Cell `i` is `data[offsets[i]:offsets[i + 1]]`, as in Arrow.

    >>> Text.of(["a", "", "bc"]).take(np.array([2, 0])).to_list()
    ['bc', 'a']
    """

    __slots__ = ("data", "offsets")

    def __init__(self, data: Array, offsets: Array) -> None:
        # Arrow's buffers are read-only. With all alike, each kernel compiles once.
        data.setflags(write=False)
        offsets.setflags(write=False)
        self.data = data
        self.offsets = offsets

    def __reduce__(self) -> tuple[type["Text"], tuple[Array, Array]]:
        return Text, (self._bytes(), self.offsets - self.offsets[0])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> str:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes().decode()

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Text":
        """Raises `TypeError` or `UnicodeError` if a cell is not valid text."""
        joined = SEPARATOR.join(cells).encode()
        data, offsets = np.empty(len(joined), np.uint8), np.zeros(len(cells) + 1, np.int64)
        if len(cells) and not separate(joined, data, offsets):
            data = np.frombuffer("".join(cells).encode(), np.uint8)
            offsets[1:] = np.cumsum([len(cell.encode()) for cell in cells])
        return cls(data[: offsets[-1]], offsets)

    @classmethod
    def from_series(cls, series: pl.Series) -> "Text":
        if series.null_count():
            series = series.fill_null("")
        # Polars holds short text within 16-byte views, and is slow to lay it out as we need it.
        array = series.to_arrow(compat_level=pl.CompatLevel.newest())
        if len(array) and not any(map(len, array.buffers()[2:])):
            views = np.frombuffer(array.buffers()[1], np.uint8, 16 * len(array), 16 * array.offset)
            data, offsets = np.empty(len(views), np.uint8), np.empty(len(array) + 1, np.int64)
            return cls(data[: _from_views(views, data, offsets)], offsets)
        return cls.from_arrow(series.to_arrow(compat_level=pl.CompatLevel.oldest()))

    @classmethod
    def from_arrow(cls, array: pa.Array) -> "Text":
        """From a `large_string` array whose nulls, if any, take no bytes."""
        _, offsets, data = array.buffers()
        return cls(
            np.frombuffer(data, np.uint8) if data else _NO_BYTES,
            np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset),
        )

    @classmethod
    def concat(cls, parts: Sequence["Text"]) -> "Text":
        if len(parts) == 1:
            return parts[0]
        ends, size = [np.zeros(1, np.int64)], 0
        for part in parts:
            ends.append(part.offsets[1:] + (size - part.offsets[0]))
            size += part.byte_count
        data = np.concatenate([_NO_BYTES, *(part._bytes() for part in parts)])
        return cls(data, np.concatenate(ends))

    @property
    def byte_count(self) -> int:
        return int(self.offsets[-1] - self.offsets[0])

    def lengths(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    def slice(self, start: int, stop: int) -> "Text":
        return Text(self.data, self.offsets[start : stop + 1])

    def take(self, indexes: Array) -> "Text":
        indexes = indexes.astype(np.int64)
        offsets = np.empty(len(indexes) + 1, np.int64)
        size = _measure(self.offsets, indexes, offsets)
        data = np.empty(size + SLACK, np.uint8)
        _gather(self.data, self.offsets, indexes, data)
        return Text(data[:size], offsets)

    def to_arrow(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_string(), len(self), buffers)

    def to_series(self, name: str = "") -> pl.Series:
        # A slice of a long column would keep all of it alive, and be scanned whole.
        tight = Text(self._bytes(), self.offsets - self.offsets[0])
        return pl.Series(name, tight.to_arrow())

    def to_list(self) -> list[str]:
        if len(self) > _WORTH_POLARS:
            return self.to_series().to_list()
        data, ends = self._bytes().tobytes(), (self.offsets - self.offsets[0]).tolist()
        return [data[start:stop].decode() for start, stop in pairwise(ends)]

    def equals(self, other: "Text") -> bool:
        return self.byte_count == other.byte_count and bool(
            self.to_arrow().equals(other.to_arrow())
        )

    def distinct(self) -> tuple[list[str], Array]:
        """Each different cell once, and where each cell is among those."""
        if len(self) < _FEW:
            return self.to_list(), np.arange(len(self))
        encoded = self.to_arrow().dictionary_encode()
        return encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices)

    def _bytes(self) -> Array:
        return self.data[self.offsets[0] : self.offsets[-1]]


@inlined
def cell_at(offsets: Array, cell: int) -> tuple[int, int]:
    return offsets[unsigned(cell)], offsets[unsigned(cell + 1)]


@inlined
def word_at(data: Array, start: int, stop: int) -> np.uint64:
    """One to eight bytes of a cell as one little-endian number."""
    length = min(stop - start, 8)
    if start + 8 <= len(data):
        return load_word(data, start) & (_ALL_BITS >> np.uint64(64 - 8 * length))
    word = np.uint64(0)
    while length > 0:
        length -= 1
        word = word << np.uint64(8) | np.uint64(data[unsigned(start + length)])
    return word


@inlined
def copy_bytes(data: Array, start: int, stop: int, target: Array, size: int) -> int:
    """Append a cell to `target[:size]`, which needs SLACK past its end. Returns the new size."""
    at = start
    while at < stop:
        store_word(target, size + at - start, word_at(data, at, stop))
        at += 8
    return size + stop - start


@inlined
def hash_bytes(data: Array, start: int, stop: int, seed: np.uint64) -> np.uint64:
    state = (seed + np.uint64(stop - start)) * _MIX
    while start < stop:
        state = (state ^ word_at(data, start, stop)) * _MIX
        state ^= state >> np.uint64(29)
        start += 8
    return state * _MIX


@inlined
def sorts_before(data: Array, offsets: Array, left: int, right: int) -> bool:
    a, a_stop, b, b_stop = offsets[left], offsets[left + 1], offsets[right], offsets[right + 1]
    while a < a_stop and b < b_stop:
        if data[a] != data[b]:
            return bool(data[a] < data[b])
        a += 1
        b += 1
    return bool(b < b_stop)


@kernel
def separate(joined: bytes, data: Array, offsets: Array) -> bool:
    """Undo `SEPARATOR.join`. Returns whether that gave as many cells as `offsets` has room for."""
    size = cell = np.uint64(0)
    last = np.uint64(len(offsets) - 1)
    for byte in joined:
        data[size] = byte
        size += np.uint64(byte != 0)
        offsets[min(cell + np.uint64(1), last)] = size
        cell += np.uint64(byte == 0)
    offsets[last] = size
    return bool(cell + np.uint64(1) == last)


@kernel
def _from_views(views: Array, data: Array, offsets: Array) -> int:
    """Each view is a length in four bytes, and then up to twelve of text."""
    size = offsets[0] = 0
    for cell in range(len(offsets) - 1):
        head, tail = load_word(views, 16 * cell), load_word(views, 16 * cell + 8)
        store_word(data, size, head >> np.uint64(32))
        store_word(data, size + 4, tail)
        size += int(np.int64(head & np.uint64(0xFF)))
        offsets[unsigned(cell + 1)] = size
    return size


@kernel
def _measure(offsets: Array, indexes: Array, taken: Array) -> int:
    size = taken[0] = 0
    for place in range(len(indexes)):
        start, stop = cell_at(offsets, indexes[place])
        size += stop - start
        taken[place + 1] = size
    return size


@kernel
def _gather(data: Array, offsets: Array, indexes: Array, taken: Array) -> None:
    size = 0
    for place in range(len(indexes)):
        start, stop = cell_at(offsets, indexes[place])
        size = copy_bytes(data, start, stop, taken, size)
