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
from ritz.storage.labelled import Labelled
from ritz.storage.labels import NAMES, as_labels
from ritz.storage.matrix import Matrix, StoredMatrix, matrix_at
from ritz.storage.prepare import Preparation
from ritz.storage.readers import read_source
from ritz.storage.readers.arrays import is_instance
from ritz.storage.scratch import Scratch
from ritz.storage.store import Store, open_store
from ritz.tasks.memory import capacity_within, default_budget, parse_budget
from ritz.tasks.threads import local_threads


def ingest(
    source: Any,
    path: Location,
    *,
    row_labels: Any = None,
    column_labels: Any = None,
    layer: str | None = None,
    normalize: float | None = None,
    log1p: bool = False,
    columns: Any = None,
    memory: int | str | None = None,
    scratch: Location | None = None,
    overwrite: bool = False,
) -> Matrix:
    """Store a matrix at `path`, and return it opened.

    `source` is a file, a SciPy, sparse, NumPy or Dask array, AnnData, or an iterator of row
    blocks. `layer` picks one of AnnData's layers, or "raw". On their way, rows can be scaled to
    sum to `normalize`, have `log1p` taken, and be cut down to `columns`: a mask, positions, labels,
    a file of labels, or the name of one of the source's masks, such as "highly_variable".
    `memory` bounds the process's peak; unsorted entries that pass it are sorted in `scratch`.
    """
    target = folder_at(path)
    capacity = capacity_within(parse_budget(memory) or default_budget())
    down, across = (
        None if given is None else as_labels(given, name)
        for given, name in zip((row_labels, column_labels), NAMES, strict=True)
    )
    with (
        committing(target, overwrite) as staging,
        Scratch(scratch_root(scratch, target)) as spill,
    ):
        matrix = existing_matrix(source)
        entries = as_source(matrix) if matrix and layer is None else read_source(source, layer)
        own = entries if isinstance(entries, Labelled) else Labelled(labels=(None, None))
        names = own.labels[1] if across is None else across
        prepare = Preparation.of(normalize, log1p, columns, names, own.masks)
        resources = Resources(capacity, local_threads(), spill)
        build_matrix(entries, resources, lambda: staging, labels=(down, across), prepare=prepare)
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


def export(store: Any, path: Any, *, overwrite: bool = False) -> None:
    """Write a matrix as .mtx, .npz or svmlight, by the suffix; the other kinds as .npz.

    An SVD also goes to AnnData: a new .h5ad or .zarr, or an `AnnData` object given as `path`.
    """
    from ritz.storage.anndata_export import annotate, write_anndata
    from ritz.storage.exporters import write_arrays, write_matrix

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
            write_arrays(file, target.name, arrays)
        file.flush()
        os.fsync(file.fileno())


def existing_matrix(source: Any) -> Matrix | None:
    """The matrix that `source` is or names; None if it has yet to be read."""
    if isinstance(source, SVD):
        raise InputError("the input is an SVD; give the matrix instead")
    return matrix_at(source)


def scratch_root(scratch: Location | None, output: Folder | None) -> Folder | None:
    if scratch is not None:
        return folder_at(scratch)
    return output.resolved().parent if output else None


def _components(stored: Any) -> Any:
    from ritz.storage.anndata_export import Components

    result = SVD.open(stored) if isinstance(stored, Store) and stored.kind == "svd" else stored
    if not isinstance(result, SVD):
        raise InputError("only an SVD can go to AnnData; end the name with .npz")
    labels = result.row_labels, result.column_labels
    return Components(result.u, result.s, result.vt, result.shares, labels)


def _location(store: Any) -> Any:
    location = store if isinstance(store, str | os.PathLike) else getattr(store, "path", None)
    if location is None:
        raise InputError("this is only in memory; `save` it, and give its path")
    return location
