"""How ritz compiles its numba kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from ritz.storage.sources import Array

Function = TypeVar("Function", bound=Callable[..., Any])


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
