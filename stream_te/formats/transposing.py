"""Rows of JSON values to columns of text, without touching each Python object in turn.

msgspec packs the rows as MessagePack, whose strings have their lengths in front.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from stream_te.columns.compiled import Array, inlined, kernel
from stream_te.columns.text import SLACK, Text, copy_bytes

_NIL, _FALSE, _TRUE, _UINT8, _UINT64, _STR8, _STR32 = 0xC0, 0xC2, 0xC3, 0xCC, 0xCF, 0xD9, 0xDB
_FIXSTR, _ARRAY16 = 0xA0, 0xDC
_WORDS = np.frombuffer(b"falsetrue", np.uint8)
_MOST_DIGITS = 20
_TEN = np.uint64(10)


def transposed(rows: Sequence[tuple[Any, ...]], width: int) -> tuple[list[Text], Array] | None:
    """The columns as `cell_text` spells them, and the rows that have a null.

    None unless each value is text, a boolean, null, or a whole number of 64 bits from zero up.
    """
    try:
        packed = np.frombuffer(msgspec.msgpack.encode(rows), np.uint8)
    except (OverflowError, ValueError, RecursionError):
        return None
    data = np.empty((width, len(packed) + _MOST_DIGITS * len(rows) + SLACK), np.uint8)
    offsets, nulls = np.zeros((width, len(rows) + 1), np.int64), np.zeros(len(rows), bool)
    if not _unpack(packed, data, offsets, nulls):
        return None
    columns = [Text(own[: ends[-1]].copy(), ends) for own, ends in zip(data, offsets, strict=True)]
    return columns, nulls.nonzero()[0]


@inlined
def _past_array_header(packed: Array, at: int) -> int:
    return at + (1 if packed[at] < _ARRAY16 else 3 if packed[at] == _ARRAY16 else 5)


@inlined
def _big_endian(packed: Array, at: int, size: int) -> np.uint64:
    number = np.uint64(0)
    for place in range(at, at + size):
        number = number << np.uint64(8) | np.uint64(packed[place])
    return number


@inlined
def _write_digits(number: np.uint64, target: Array, size: int) -> int:
    rest, end = number // _TEN, size + 1
    while rest:
        rest, end = rest // _TEN, end + 1
    for place in range(end - 1, size - 1, -1):
        target[place], number = np.uint64(48) + number % _TEN, number // _TEN
    return end


@kernel
def _unpack(packed: Array, data: Array, offsets: Array, nulls: Array) -> bool:
    at = _past_array_header(packed, 0)
    for row in range(len(nulls)):
        at = _past_array_header(packed, at)
        for column in range(len(data)):
            tag, size, target = int(np.int64(packed[at])), offsets[column, row], data[column]
            at += 1
            if _FIXSTR <= tag < _NIL or _STR8 <= tag <= _STR32:
                header = 0 if tag < _NIL else 1 << (tag - _STR8)
                length = int(np.int64(_big_endian(packed, at, header))) if header else tag - _FIXSTR
                at += header + length
                size = copy_bytes(packed, at - length, at, target, size)
            elif tag < 128 or _UINT8 <= tag <= _UINT64:
                length = 0 if tag < 128 else 1 << (tag - _UINT8)
                number = _big_endian(packed, at, length) if length else np.uint64(tag)
                size, at = _write_digits(number, target, size), at + length
            elif tag in (_FALSE, _TRUE):
                start, stop = (0, 5) if tag == _FALSE else (5, 9)
                size = copy_bytes(_WORDS, start, stop, target, size)
            elif tag == _NIL:
                nulls[row] = True
            else:
                return False
            offsets[column, row + 1] = size
    return True
