"""Making, opening, describing and checking stores."""

import inspect
import os
from functools import partial
from typing import Any

from ritz.pipeline.kinds import kind_of
from ritz.pipeline.result import SVD
from ritz.storage.commit import committing
from ritz.storage.errors import InputError
from ritz.storage.folders import Folder, Location, folder_at
from ritz.storage.labelled import Labelled
from ritz.storage.labels import NAMES, as_labels
from ritz.storage.matrices.ingest import Resources, as_source, build_matrix
from ritz.storage.matrices.matrix import Matrix, StoredMatrix, matrix_at
from ritz.storage.matrices.prepare import Preparation
from ritz.storage.readers import read_source
from ritz.storage.scratch import Scratch
from ritz.storage.store import Store, open_store, read_store
from ritz.tasks.execution.memory import capacity_within, default_budget, parse_budget
from ritz.tasks.execution.threads import local_threads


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
    return read_store(path, partial(_opened, options))


def _opened(options: dict[str, Any], store: Store) -> Any:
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
    peak = {"peak_memory": store.header["peak_memory"]}
    return {"path": store.folder.url} | common | kind_of(store).describe(store) | peak


def verify(path: Any) -> None:
    """Read a whole store, and raise `StoreError`, naming the files, if any are damaged."""
    store = open_store(_location(path))
    (StoredMatrix.open(store) if store.kind == "matrix" else store).verify()


def existing_matrix(source: Any) -> Matrix | None:
    """The matrix that `source` is or names; None if it has yet to be read."""
    if isinstance(source, SVD):
        raise InputError("the input is an SVD; give the matrix instead")
    return matrix_at(source)


def scratch_root(scratch: Location | None, output: Folder | None) -> Folder | None:
    if scratch is not None:
        return folder_at(scratch)
    return output.resolved().parent if output else None


def _location(store: Any) -> Any:
    location = store if isinstance(store, str | os.PathLike) else getattr(store, "path", None)
    if location is None:
        raise InputError("this is only in memory; `save` it, and give its path")
    return location
