"""Turn users' data into lazy streams of bounded pieces.

`files` gets from a path to lines of text, and `tables` from there to columns. `matrices`,
`documents` and `ratings` stand on those two.
"""

import os

from ritz.storage.errors import InputError
from ritz.storage.readers.instances import is_instance
from ritz.storage.readers.matrices.arrays import is_array, read_array
from ritz.storage.readers.matrices.blocks import is_stream, read_blocks
from ritz.storage.sources import Source

__all__ = ["read_source"]


def read_source(source: object, layer: str | None = None) -> Source:
    """Read an array, an iterable of row blocks, AnnData, or the file at a path or URL.

    There is always at least one piece. Pieces may be read-only views of the caller's arrays.
    Faults in the shape, type or header are raised here, and the rest as the pieces are taken.
    """
    # The imports wait because a small in-memory matrix should not pay for Dask or Arrow.
    if isinstance(source, str | os.PathLike):
        from ritz.storage.readers.matrices.paths import read_file

        return read_file(source, layer)
    if is_instance(source, "anndata", "AnnData"):
        from ritz.storage.readers.matrices.anndata import read_object

        return read_object(source, layer, read_source)
    if layer is not None:
        raise InputError("only AnnData has layers; leave `layer` out")
    if is_instance(source, "dask.array", "Array"):
        from ritz.storage.readers.matrices.dask_arrays import read_dask

        return read_dask(source)
    if is_array(source):
        return read_array(source)
    if is_stream(source):
        return read_blocks(source)
    raise InputError(
        f"cannot read a matrix from an object of type {type(source).__name__}; give a SciPy, "
        "NumPy, pydata/sparse or Dask array, an iterable of row blocks, or a path"
    )
