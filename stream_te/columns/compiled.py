"""Numba set-up. Kernels allocate nothing: callers reserve room, so memory is managed in Python."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Without the runtime there is no reference counting, which costs more than most loop bodies here.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def _sources_checksum() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].glob("*/*.py")))
    compiled = (text for text in sources if b"@inlined" in text or b"@kernel" in text)
    return f"{zlib.crc32(b''.join(compiled)):08x}"


_CHECKSUM = _sources_checksum()


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL while running."""
    # Numba's cache watches a kernel's own file only, not those of the helpers built into it.
    function.__qualname__ += f"_{_CHECKSUM}"
    options = {"nogil": True, "no_cfunc_wrapper": True, **_OPTIONS}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder is writable, as in a read-only container
        return cast(Function, numba.njit(**options)(function))


class BoundKernel:
    """A kernel whose last argument, a tuple of many arrays, seldom changes.

    Use it as `call(..., bound)`. Checking the types of all those arrays takes longer than most
    kernels run, so only the first call after `bind` does. The others must keep their types.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._kernel: Any = function
        self.bind()

    def bind(self, *bound: Any) -> None:
        self.bound = bound
        self.call: Callable[..., Any] = self._checked

    def _checked(self, *arguments: Any) -> Any:
        result = self._kernel(*arguments)
        if len(versions := getattr(self._kernel, "overloads", ())) == 1:
            self.call = self._kernel.get_overload(next(iter(versions)))
        return result


def inlined(function: Function) -> Function:
    """A helper that kernels build in. Called from Python, it runs as plain Python."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


@inlined
def unsigned(index: int) -> np.uint64:
    """As an index, this spares the test for one that counts from the end."""
    return np.uint64(index)


def _row_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], numba.int64)
    if signature.args[0].ndim == 1 and signature.args[0].layout == "C":
        return builder.bitcast(builder.gep(array.data, [index]), cgutils.voidptr_t)
    offset = builder.mul(index, builder.extract_value(array.strides, 0))
    return builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])


def _prefetch(_typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        int32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        pointer = _row_pointer(context, builder, signature, arguments)
        builder.call(function, [pointer, int32(0), int32(3), int32(1)])

    return numba.void(array, index), generate


def _load_word(_typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _row_pointer(context, builder, signature, arguments)
        return builder.load(builder.bitcast(pointer, ir.IntType(64).as_pointer()), align=1)

    return numba.uint64(array, index), generate


def _store_word(_typing: Any, array: Any, index: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _row_pointer(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(pointer, ir.IntType(64).as_pointer()), align=1)

    return numba.void(array, index, numba.uint64), generate


prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)
"""Start loading `array[index]` into the cache. Any index is safe."""

load_word: Callable[[Array, int], np.uint64] = intrinsic(_load_word)
"""The eight bytes from `array[index]` on."""

store_word: Callable[[Array, int, np.uint64], None] = intrinsic(_store_word)
"""Overwrite the eight bytes from `array[index]` on."""
