"""Turn whatever a user calls a matrix into a lazy stream of bounded pieces."""

import io
import os
from collections.abc import Iterable, Mapping

from ritz.storage.errors import InputError
from ritz.storage.readers.arrays import is_array, is_instance, read_array
from ritz.storage.readers.blocks import read_blocks
from ritz.storage.sources import Source

__all__ = ["read_source"]


def read_source(source: object) -> Source:
    """Read an array, an iterable of row blocks, or the file at a path or URL.

    There is always at least one piece. Pieces may be read-only views of the caller's arrays.
    Faults in the shape, type or header are raised here, and the rest as the pieces are taken.
    """
    # The imports wait because a small in-memory matrix should not pay for Dask or Arrow.
    if isinstance(source, str | os.PathLike):
        from ritz.storage.readers.files import read_file

        return read_file(source)
    if is_instance(source, "dask.array", "Array"):
        from ritz.storage.readers.dask_arrays import read_dask

        return read_dask(source)
    if is_array(source):
        return read_array(source)
    if isinstance(source, Iterable) and not isinstance(source, Mapping | bytes | io.IOBase):
        return read_blocks(source)
    raise InputError(
        f"cannot read a matrix from an object of type {type(source).__name__}; give a SciPy, "
        "NumPy, pydata/sparse or Dask array, an iterable of row blocks, or a path"
    )
