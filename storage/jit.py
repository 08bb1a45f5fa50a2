"""How ritz compiles its numba kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from ritz.storage.sources import Array

Function = TypeVar("Function", bound=Callable[..., Any])

AHEAD = 24
"""By how many entries a scatter prefetches the places it writes to. That saves it a third."""


def kernel(function: Function) -> Function:
    """Compile `function` on first use, without the GIL, and keep the machine code on disk."""
    try:
        return cast(Function, numba.njit(nogil=True, cache=True)(function))
    except RuntimeError:  # Neither the package's folder nor the user's cache is writable.
        return cast(Function, numba.njit(nogil=True)(function))


def inlined(function: Function) -> Function:
    """A step of a kernel's inner loop. It counts no references, so it must make no arrays."""
    return cast(Function, numba.njit(_nrt=False, forceinline=True)(function))


def read_only(array: Array) -> Array:
    """The caller's arrays may be read-only, and numba would compile once more for those."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@intrinsic
def prefetch_item(_: Any, array: Any, index: Any) -> Any:
    """In a kernel: start fetching flat element `index` of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_prefetch(builder, emit_address(context, builder, signature, args))

    return types.void(array, index), emit


def emit_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of flat element `args[1]` of `args[0]`, a contiguous array or a pointer."""
    base = args[0]
    if isinstance(signature.args[0], types.Array):
        base = context.make_array(signature.args[0])(context, builder, base).data
    return builder.gep(base, [context.cast(builder, args[1], signature.args[1], types.intp)])


def emit_prefetch(builder: Any, address: Any) -> None:
    """Any address is safe: a prefetch never faults."""
    word = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(fetch, [builder.bitcast(address, cgutils.voidptr_t), word(0), word(3), word(1)])
