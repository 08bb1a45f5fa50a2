"""Matrices held by SciPy, pydata/sparse, NumPy, or anything that NumPy can convert."""

from typing import Any

import numpy as np
import scipy.sparse

from ritz.storage.errors import InputError
from ritz.storage.readers.instances import is_instance
from ritz.storage.readers.matrices.pieces import from_compressed, from_coordinates, from_dense
from ritz.storage.sources import Source, check_shape


def is_array(value: object) -> bool:
    """Whether `value` is one matrix, as opposed to a collection of row blocks."""
    if isinstance(value, list | tuple):
        return not value or not _has_rows(value[0])
    return scipy.sparse.issparse(value) or hasattr(value, "__array__")


def _has_rows(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], list | tuple | np.ndarray)
    return scipy.sparse.issparse(value) or getattr(value, "ndim", 0) > 1


def as_array(value: Any) -> Any:
    """`value` with a shape and a NumPy dtype. Lazy arrays, such as HDF5's, stay unread."""
    if scipy.sparse.issparse(value) or (
        isinstance(getattr(value, "dtype", None), np.dtype) and hasattr(value, "__getitem__")
    ):
        return value
    try:
        if is_instance(value, "pandas", "DataFrame"):
            # Nullable columns, or booleans beside numbers, would come out as objects.
            kinds = {dtype.kind for dtype in value.dtypes}
            if kinds <= set("biuf") and np.asarray(value.iloc[:1]).dtype == object:
                return value.to_numpy(np.float64, na_value=np.nan)
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot make a matrix of this {type(value).__name__}: {error}") from error


def read_array(value: object) -> Source:
    array = as_array(value)
    if scipy.sparse.issparse(array):
        return _read_scipy(array)
    if is_instance(array, "sparse", "SparseArray"):
        return _read_pydata(array)
    return from_dense(array)


def _read_scipy(array: Any) -> Source:
    check_shape(array.shape)
    if array.format in ("csr", "csc"):
        by_row = array.format == "csr"
        return from_compressed(array.shape, array.indptr, array.indices, array.data, by_row=by_row)
    array = array.tocoo(copy=False)
    distinct = array.has_canonical_format
    return from_coordinates(array.shape, array.row, array.col, array.data, distinct=distinct)


def _read_pydata(array: Any) -> Source:
    check_shape(array.shape)
    if array.fill_value != 0:
        raise InputError(
            f"the sparse array's fill value is {array.fill_value}; ritz needs it to be 0"
        )
    if is_instance(array, "sparse", "GCXS"):
        by_row = tuple(array.compressed_axes) == (0,)
        return from_compressed(array.shape, array.indptr, array.indices, array.data, by_row=by_row)
    array = array.asformat("coo")
    rows, columns = array.coords
    return from_coordinates(array.shape, rows, columns, array.data, distinct=True)
