"""The folders of 10x Genomics: a matrix of genes by cells, with a file of names for each."""

import csv
import io
import posixpath

import numpy as np

from ritz.storage.errors import InputError
from ritz.storage.labelled import labelled
from ritz.storage.readers.files.charsets import to_text
from ritz.storage.readers.files.locations import Location, opened
from ritz.storage.sources import Array, Entries, Scattered, Source

_ENDINGS = (".tsv", ".tsv.gz")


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
    barcodes, features = _table(cells), _table(genes)
    if (len(features), len(barcodes)) != source.shape:
        raise InputError(
            f"the matrix has {source.shape[0]:,} genes by {source.shape[1]:,} cells, but the "
            f"files beside it name {len(features):,} and {len(barcodes):,}"
        )
    swapped = (Entries(columns, rows, values) for rows, columns, values in source.batches)
    # A feature has an id, a symbol and, in newer files, a kind such as "Gene Expression".
    kinds = np.array([row[2] if len(row) > 2 else "Gene Expression" for row in features])
    masks = {str(kind): kinds == kind for kind in np.unique(kinds)}
    labels = _texts([row[0] for row in barcodes]), _texts([row[:2][-1] for row in features])
    return labelled(Scattered((len(barcodes), len(features)), swapped), labels, masks)


def _beside(folder: Location, names: list[str]) -> Location | None:
    children = map(folder.child, names)
    return next((child for child in children if child.filesystem.isfile(child.path)), None)


def _table(location: Location) -> list[list[str]]:
    with opened(location) as file:
        text = io.StringIO(to_text(file.read(), None), newline=None)
    return [row for row in csv.reader(text, delimiter="\t") if any(map(str.strip, row))]


def _texts(names: list[str]) -> Array:
    return np.array([name.strip() for name in names], np.dtypes.StringDType())
