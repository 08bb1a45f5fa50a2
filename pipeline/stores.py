"""Making, opening, describing, checking and exporting stores."""

import inspect
import os
from typing import Any

from ritz.pipeline.kinds import kind_of
from ritz.pipeline.result import SVD
from ritz.storage.commit import committing
from ritz.storage.errors import InputError
from ritz.storage.folders import Folder, LocalFolder, Location, folder_at, replacing
from ritz.storage.ingest import Resources, as_source, build_matrix
from ritz.storage.labels import NAMES, as_labels
from ritz.storage.matrix import Matrix, StoredMatrix
from ritz.storage.readers import read_source
from ritz.storage.scratch import Scratch
from ritz.storage.store import Store, find_root, open_store
from ritz.tasks.memory import capacity_within, default_budget, parse_budget
from ritz.tasks.threads import local_threads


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


def open(path: Location, **options: Any) -> Any:
    """Open any store: a matrix, an SVD or a model. Its arrays are read when they are used.

    Models take the options `memory` and `scratch`, and an LSA model its own `tokenizer`.
    """
    store = open_store(path)
    opener = kind_of(store).open
    if wrong := options.keys() - inspect.signature(opener).parameters.keys():
        raise InputError(
            f"{store.folder} is of the kind {store.kind!r}, which has no `{min(wrong)}`"
        )
    return opener(store, **options)


def info(path: Any) -> dict[str, Any]:
    """Describe a store from its header, as plain values."""
    store = open_store(_location(path))
    common = {key: store.header[key] for key in ("kind", "version", "shape")}
    return {"path": store.folder.url} | common | kind_of(store).describe(store)


def verify(path: Any) -> None:
    """Read a whole store, and raise `StoreError`, naming the files, if any are damaged."""
    store = open_store(_location(path))
    store.verify()
    if store.kind == "matrix":
        for _ in StoredMatrix.open(store).partitions():  # Reading one checks its indices.
            pass


def export(store: Any, path: Location, *, overwrite: bool = False) -> None:
    """Write a matrix as .mtx, .npz or svmlight, by the suffix; the other kinds as .npz."""
    from ritz.storage.exporters import write_arrays, write_matrix

    if isinstance(store, str | os.PathLike):
        store = open_store(store)
        store = StoredMatrix.open(store) if store.kind == "matrix" else store
    target = folder_at(path)
    if not isinstance(target, LocalFolder):
        raise InputError(f"{target} is a URL; export to a local file, and copy that")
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
            write_arrays(file, target.name, arrays)
        file.flush()
        os.fsync(file.fileno())


def existing_matrix(source: Any) -> Matrix | None:
    """The matrix that `source` is or names; None if it has yet to be read."""
    if isinstance(source, str | os.PathLike) and _names_store(os.fspath(source)):
        store = open_store(source)
        if store.kind != "matrix":
            raise InputError(f"{store.folder} is of the kind {store.kind!r}; give a matrix instead")
        return StoredMatrix.open(store)
    if isinstance(source, SVD):
        raise InputError("the input is an SVD; give the matrix instead")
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
    location = store if isinstance(store, str | os.PathLike) else getattr(store, "path", None)
    if location is None:
        raise InputError("this is only in memory; `save` it, and give its path")
    return location
