"""10x Genomics' folders and .h5 files: a matrix of genes by cells, with names for both."""

import posixpath
from typing import Any

import numpy as np

from ritz.storage.errors import InputError, listed, naming
from ritz.storage.labelled import labelled
from ritz.storage.readers.files.locations import Location, opened
from ritz.storage.readers.matrices.anndata import as_texts, loaded
from ritz.storage.readers.matrices.pieces import from_compressed
from ritz.storage.sources import Array, Entries, Scattered, Source

MOST_KINDS = 32

_ENDINGS = (".tsv", ".tsv.gz", ".csv", ".csv.gz", ".txt", ".txt.gz")
_HEADERS = ("barcode", "barcodes", "cell", "gene", "gene_id", "feature_id", "id", "symbol")


def as_cells_by_genes(source: Source, folder: Location, matrix: Location) -> Source:
    """`source` turned and labelled, if `matrix` has those files beside it; else as it is."""
    prefix, found, _ = posixpath.basename(matrix.path).rpartition("matrix.mtx")
    cells, genes = (
        _beside(folder, [prefix + stem + ending for stem in stems for ending in _ENDINGS])
        for stems in (["barcodes"], ["features", "genes"])
    )
    if not (found and isinstance(source, Scattered) and (cells or genes)):
        return source
    if not (cells and genes):
        raise InputError(
            f"a 10x folder needs {'features' if cells else 'barcodes'}.tsv; restore it, or give "
            "the path of the matrix itself to read that as it is, genes by cells"
        )
    (barcodes,), features = _columns(cells, 1), _columns(genes, 3)
    if (len(features[0]), len(barcodes)) != source.shape:
        raise InputError(
            f"the matrix has {source.shape[0]:,} genes by {source.shape[1]:,} cells, but the "
            f"files beside it name {len(features[0]):,} and {len(barcodes):,}; they must have one "
            "a line, and no header"
        )
    swapped = (Entries(columns, rows, values) for rows, columns, values in source.batches)
    # A feature has an id, a symbol and, in newer files, a kind.
    turned = Scattered(source.shape[::-1], swapped)
    return _with_names(turned, barcodes, features[:2][-1], *features[2:])


def counts_group(root: Any) -> Any:
    """The matrix of a Cell Ranger .h5 file, or None. Older files have one for each genome."""
    if not hasattr(root, "keys") or "obs" in root:
        return None
    names = [name for name in root if hasattr(root[name], "keys") and "barcodes" in root[name]]
    if len(names) > 1:
        raise InputError(f"it holds several genomes ({listed(names)}); give the folder of one")
    return root[names[0]] if names else None


def read_counts(group: Any) -> Source:
    if group["shape"].shape != (2,):
        raise InputError("it is damaged: its shape is not two numbers")
    genes, cells = map(int, group["shape"][:])
    arrays = (group[name] for name in ("indptr", "indices", "data"))
    source = from_compressed((cells, genes), *arrays, by_row=True)
    about = ["features/name", "features/feature_type"] if "features" in group else ["gene_names"]
    return _with_names(source, *(as_texts(loaded(group[name])) for name in ("barcodes", *about)))


def _with_names(
    source: Source, barcodes: Array, genes: Array, kinds: Array | None = None
) -> Source:
    kinds = np.full(len(genes), "Gene Expression") if kinds is None else kinds
    if len(distinct := set(kinds.tolist())) > MOST_KINDS:
        distinct = set()  # The column holds something else.
    return labelled(source, (barcodes, genes), {kind: kinds == kind for kind in sorted(distinct)})


def _beside(folder: Location, names: list[str]) -> Location | None:
    children = map(folder.child, names)
    return next((child for child in children if child.filesystem.isfile(child.path)), None)


def _columns(location: Location, most: int) -> list[Array]:
    # Arrow is not needed for the formats that have no such files.
    from ritz.storage.readers.tables.formats import read_table
    from ritz.storage.readers.tables.layouts import Expected

    with naming(posixpath.basename(location.path)), opened(location) as file:
        table = read_table(file, location.name, Expected(_HEADERS), None)
        if not any(table.sample):
            raise InputError("it lists nothing")
        batches = [rows.columns for rows in table.read([*range(len(table.names))][:most])]
    return [
        np.concatenate([as_texts(np.array(cells.to_pylist(), object)) for cells in column])
        for column in zip(*batches, strict=True)
    ]
