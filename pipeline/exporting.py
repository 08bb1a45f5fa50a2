"""`ritz.export`: a store in the formats of other tools."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from ritz.pipeline.kinds import kind_of
from ritz.pipeline.result import SVD
from ritz.storage.errors import InputError
from ritz.storage.exporters.anndata import Components, annotate, write_anndata
from ritz.storage.exporters.arrays import write_arrays, write_matrix
from ritz.storage.exporters.spreadsheets import write_frames
from ritz.storage.folders import LocalFolder, folder_at, replacing
from ritz.storage.labels import as_labels
from ritz.storage.matrices.matrix import Matrix, StoredMatrix
from ritz.storage.readers.instances import is_instance
from ritz.storage.store import Store, open_store
from ritz.tasks.execution.panels import tiles

_TABLES = {
    "u": {"label": "row_labels"},
    "document_vectors": {"id": "ids", "label": "labels"},
    "item_factors": {"item": "items", "title": "titles", "bias": "item_biases"},
}
"""The vectors that a CSV file holds, with the headings and arrays of the columns before them."""

_TABLE_CELLS = 2**18


def export(store: Any, path: Any, *, overwrite: bool = False) -> None:
    """Write a matrix as .mtx, .npz or svmlight, by the suffix; the other kinds as .npz or .csv.

    An SVD also goes to AnnData: a new .h5ad or .zarr, or an `AnnData` object given as `path`.
    """
    if isinstance(store, str | os.PathLike):
        store = open_store(store)
        store = StoredMatrix.open(store) if store.kind == "matrix" else store
    if is_instance(path, "anndata", "AnnData"):
        return annotate(path, _components(store))
    target = folder_at(path)
    if not isinstance(target, LocalFolder):
        raise InputError(f"{target} is a URL; export to a local file, and copy that")
    if target.name.lower().endswith((".h5ad", ".zarr")):
        return write_anndata(target, _components(store), overwrite)
    if os.path.isdir(target.url):
        raise IsADirectoryError(f"{target} is a folder; name a file to export to")
    if target.exists() and not overwrite:
        raise FileExistsError(f"{target} exists; pass --overwrite (overwrite=True) to replace it")
    with replacing(target.resolved().url) as file:
        if isinstance(store, Matrix):
            labels = None if store.row_labels is None else store.row_labels[:]
            shape, nnz, dtype = store.shape, store.nnz, store.dtype
            write_matrix(file, target.name, store.row_blocks, shape, nnz, dtype, labels)
        else:
            found = (kind_of(store) if isinstance(store, Store) else store).arrays(store)
            arrays: dict[str, Any] = {
                name: as_labels(array, name) if isinstance(array, list) else array
                for name, array in found.items()
                if array is not None
            }
            if target.name.lower().endswith(".csv"):
                write_frames(file, _coordinates(arrays))
            else:
                write_arrays(file, target.name, arrays)
        file.flush()
        os.fsync(file.fileno())


def _components(stored: Any) -> Components:
    result = SVD.open(stored) if isinstance(stored, Store) and stored.kind == "svd" else stored
    if not isinstance(result, SVD):
        raise InputError("only an SVD can go to AnnData; end the name with .npz")
    labels = result.row_labels, result.column_labels
    return Components(result.u, result.s, result.vt, result.shares, labels)


def _coordinates(arrays: dict[str, Any]) -> Iterator[Any]:
    from pandas import DataFrame

    if not (name := next((name for name in _TABLES if name in arrays), None)):
        raise InputError("a GHA keeps no rows to list; end the name with .npz")
    vectors, scale = arrays[name], arrays["s"].astype(arrays["u"].dtype) if name == "u" else 1
    named = {head: arrays[own] for head, own in _TABLES[name].items() if own in arrays}
    for start, stop in tiles(0, len(vectors), _TABLE_CELLS // max(vectors.shape[1], 1) + 1):
        leading = {head: np.asarray(column[start:stop]).tolist() for head, column in named.items()}
        numbers = np.asarray(vectors[start:stop]) * scale
        yield DataFrame(leading | {str(at): column for at, column in enumerate(numbers.T)})
