"""Settings for a process that is ours alone. A library call must leave them as they are."""

import ctypes
import gc
import time

_EVERY_SECONDS = 5.0
_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def collect_seldom() -> None:
    """Imports and batches make many objects without cycles, which the collector walks in vain."""
    gc.set_threshold(500_000)


def reuse_freed_memory() -> None:
    """Each step needs what the last one freed, and fresh pages cost more than filling them."""
    if _IS_GLIBC:
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 256 << 20)


class Trimmer:
    """Gives the system back what a replay or a backlog has freed. Allocators would keep it."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def now_and_then(self) -> None:
        if time.monotonic() - self._last > _EVERY_SECONDS:
            import pyarrow as pa

            pa.default_memory_pool().release_unused()
            if _IS_GLIBC:
                _LIBC.malloc_trim(0)
            self._last = time.monotonic()
