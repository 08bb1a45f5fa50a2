"""Making, opening, describing, checking and exporting stores."""

import os
from collections.abc import Callable
from typing import Any

from ritz.pipeline.result import SVD
from ritz.storage.commit import committing
from ritz.storage.errors import InputError, StoreError
from ritz.storage.folders import Folder, LocalFolder, Location, folder_at, replacing
from ritz.storage.ingest import Resources, as_source, build_matrix
from ritz.storage.labels import NAMES, as_labels
from ritz.storage.matrix import Matrix, StoredMatrix
from ritz.storage.readers import read_source
from ritz.storage.scratch import Scratch
from ritz.storage.store import Store, find_root, open_store
from ritz.tasks.memory import capacity_within, default_budget, parse_budget
from ritz.tasks.threads import local_threads

_KINDS: dict[str, Callable[[Store], Matrix | SVD]] = {"matrix": StoredMatrix.open, "svd": SVD.open}


def ingest(
    source: Any,
    path: Location,
    *,
    row_labels: Any = None,
    column_labels: Any = None,
    memory: int | str | None = None,
    scratch: Location | None = None,
    overwrite: bool = False,
) -> Matrix:
    """Store a matrix at `path`, and return it opened.

    `source` is a file, a SciPy, sparse, NumPy or Dask array, or an iterator of row blocks.
    `memory` bounds the process's peak; unsorted entries that pass it are sorted in `scratch`.
    """
    target = folder_at(path)
    capacity = capacity_within(parse_budget(memory) or default_budget())
    rows, columns = (
        None if given is None else as_labels(given, name)
        for given, name in zip((row_labels, column_labels), NAMES, strict=True)
    )
    with (
        committing(target, overwrite) as staging,
        Scratch(scratch_root(scratch, target)) as spill,
    ):
        if (matrix := existing_matrix(source)) is not None:
            rows = matrix.row_labels if rows is None else rows
            columns = matrix.column_labels if columns is None else columns
        entries = read_source(source) if matrix is None else as_source(matrix)
        resources = Resources(capacity, local_threads(), spill)
        build_matrix(entries, resources, lambda: staging, labels=(rows, columns))
    return StoredMatrix.open(open_store(path))


def open(path: Location) -> Any:
    """Open any store: a `Matrix` or an `SVD`. Its arrays are read when they are used."""
    return _opened(open_store(path))


def info(path: Any) -> dict[str, Any]:
    """Describe a store from its header, as plain values."""
    store = open_store(_location(path))
    opened = _opened(store)
    described = {"path": store.folder.url, "kind": store.kind, "version": store.header["version"]}
    described |= {
        "shape": list(opened.shape),
        "labels": [name for name in NAMES if store.has(name)],
    }
    if isinstance(opened, Matrix):
        sizes = {"partitions": len(opened.table), "bytes": int(opened.partition_bytes.sum())}
        return described | {"nnz": opened.nnz, "dtype": opened.dtype.name} | sizes
    return described | describe_result(opened)


def describe_result(result: SVD) -> dict[str, Any]:
    figures = {"k": result.k, "s": result.s.tolist(), "residuals": result.report.residuals.tolist()}
    return figures | result.report.summary()


def verify(path: Any) -> None:
    """Read a whole store, and raise `StoreError`, naming the files, if any are damaged."""
    store = open_store(_location(path))
    store.verify()
    opened = _opened(store)
    if isinstance(opened, Matrix):
        for _ in opened.partitions():  # Reading one checks its indices.
            pass


def export(store: Any, path: Location, *, overwrite: bool = False) -> None:
    """Write a matrix as .mtx, .npz or svmlight, or an SVD as .npz. The suffix chooses."""
    from ritz.storage.exporters import write_arrays, write_matrix

    opened = store if isinstance(store, Matrix | SVD) else open(store)
    target = folder_at(path)
    if not isinstance(target, LocalFolder):
        raise InputError(f"{target} is a URL; export to a local file, and copy that")
    if os.path.isdir(target.url):
        raise IsADirectoryError(f"{target} is a folder; name a file to export to")
    if target.exists() and not overwrite:
        raise FileExistsError(f"{target} exists; pass --overwrite (overwrite=True) to replace it")
    with replacing(target.resolved().url) as file:
        if isinstance(opened, Matrix):
            labels = None if opened.row_labels is None else opened.row_labels[:]
            shape, nnz, dtype = opened.shape, opened.nnz, opened.dtype
            write_matrix(file, target.name, opened.row_blocks, shape, nnz, dtype, labels)
        else:
            arrays = {name: getattr(opened, name) for name in ("u", "s", "vt", *NAMES)}
            write_arrays(file, target.name, {k: v for k, v in arrays.items() if v is not None})
        file.flush()
        os.fsync(file.fileno())


def existing_matrix(source: Any) -> Matrix | None:
    """The matrix that `source` is or names; None if it has yet to be read."""
    if isinstance(source, str | os.PathLike) and _names_store(os.fspath(source)):
        source = open(source)
    if isinstance(source, SVD):
        raise InputError(f"{source.path or 'the input'} is an SVD; give the matrix instead")
    return source if isinstance(source, Matrix) else None


def scratch_root(scratch: Location | None, output: Folder | None) -> Folder | None:
    if scratch is not None:
        return folder_at(scratch)
    return output.resolved().parent if output else None


def _names_store(text: str) -> bool:
    if text.startswith(("http://", "https://")) and not text.rstrip("/").endswith(".zarr"):
        return False
    folder = folder_at(text)
    return find_root(folder) is not None or (
        folder.name.endswith(".zarr") and not folder.parent.has(folder.name)
    )


def _location(store: Any) -> Any:
    location = getattr(store, "path", None) if isinstance(store, Matrix | SVD) else store
    if location is None:
        raise InputError("this result is only in memory; `save` it, or compute it with `out=`")
    return location


def _opened(store: Store) -> Matrix | SVD:
    if store.kind not in _KINDS:
        raise StoreError(
            f"{store.folder} is a store of kind {store.kind!r}; upgrade ritz to open it"
        )
    return _KINDS[store.kind](store)
