"""Arrays that grow, shrink and are reused. A fresh page costs more than filling it does."""

import math
import mmap
import threading
from contextlib import suppress
from typing import Any

import numpy as np

from stream_te.columns.compiled import Array

_LARGE_BLOCK = 1 << 19
_SLAB = 1 << 24
_FEW_ITEMS = 8_192
_MIDDLING_LENGTHS = range(1 << 15, 1 << 23)
_scratch = threading.local()


def _zeroed(size: int) -> Any:
    """Large blocks come straight from the system: aligned, untouched, and given back when freed."""
    if size < _LARGE_BLOCK:
        return np.zeros(size, np.uint8)
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    if size >= 8 * _LARGE_BLOCK and hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def with_room(array: Array, used: int, needed: int) -> Array:
    """The array, or a longer one with its first `used` items and zeros after them.

    Pages that are never touched take no memory, so spare room costs address space only.
    Arrays of one length grow to one length, so that one of a set can stand for the others.
    """
    if needed <= len(array):
        return array
    growth = 4 if len(array) in _MIDDLING_LENGTHS else 2
    shape = (max(needed, growth * len(array)), *array.shape[1:])
    size = math.prod(shape) * array.itemsize
    grown: Array = np.ndarray(shape, array.dtype, _zeroed(size))
    if used:
        # Record arrays copy field by field unless seen as bytes.
        grown[:used].view(np.uint8)[:] = array[:used].view(np.uint8)
    return grown


def scratch(use: str, shape: tuple[int, ...], dtype: type[np.generic]) -> Array:
    """An unfilled array that is good until this thread next asks for the same `use`.

    Fresh memory costs a page fault for every 512 numbers, which is more than computing them.
    """
    size = math.prod(shape)
    if size < _FEW_ITEMS:
        return np.empty(shape, dtype)
    if len(getattr(_scratch, use, ())) < size:
        setattr(_scratch, use, np.empty(size, dtype))
    memory: Array = getattr(_scratch, use)
    return memory[:size].reshape(shape)


def fresh(shape: tuple[int, ...], dtype: type[np.generic]) -> Array:
    """An unfilled array to keep. Those of middling size share slabs, which get huge pages."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not _SLAB // 128 <= size <= _SLAB // 4:
        return np.empty(shape, dtype)
    if getattr(_scratch, "slab_used", _SLAB) + size > _SLAB:
        _scratch.slab, _scratch.slab_used = _zeroed(_SLAB), 0
    start, _scratch.slab_used = _scratch.slab_used, _scratch.slab_used + size + -size % 64
    return np.ndarray(shape, dtype, _scratch.slab, start)


def renumbering(keep: Array) -> Array:
    """The new index of each item once those not kept are gone. Dropped items and -1 map to -1."""
    numbers = np.full(len(keep) + 1, -1, np.int32)
    numbers[:-1][keep] = np.arange(np.count_nonzero(keep), dtype=np.int32)
    return numbers
