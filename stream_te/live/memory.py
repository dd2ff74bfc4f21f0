"""Give the system back what a replay or a backlog has freed. Allocators would keep it."""

import ctypes
import time

import pyarrow as pa

_EVERY_SECONDS = 5.0
_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it, and needs it


class Trimmer:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def now_and_then(self) -> None:
        if time.monotonic() - self._last > _EVERY_SECONDS:
            pa.default_memory_pool().release_unused()
            if _TRIM:
                _TRIM(0)
            self._last = time.monotonic()
