"""Find the matrix at a path or URL, and choose its reader by its content."""

import io
import os
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

from ritz.storage.errors import InputError, listed, naming
from ritz.storage.readers.files.lines import decoded
from ritz.storage.readers.files.locations import ZIP_MAGIC, Location, format_suffix, locate, opened
from ritz.storage.readers.files.trees import is_hidden, opened_alone
from ritz.storage.readers.matrices.anndata import HDF5_MAGIC, is_anndata, opened_anndata, read_group
from ritz.storage.readers.matrices.numpy_files import read_npy, read_npz
from ritz.storage.readers.matrices.ten_x import as_cells_by_genes, counts_group, read_counts
from ritz.storage.sources import Ordered, Source

FORMATS = (
    "AnnData, 10x data, Matrix Market (.mtx), SciPy .npz, NumPy .npy, svmlight/LIBSVM, UCI "
    "bag-of-words, and .csv, .tsv, .txt or .parquet tables of numbers"
)
MOST_FOLDER_FILES = 100

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".parquet", ".pq", "")


def read_file(location: str | os.PathLike[Any], layer: str | None = None) -> Source:
    found = locate(location)
    if is_anndata(found):
        return _kept_open(_anndata_then_pieces(found, layer))
    if layer is not None:
        raise InputError(f"{found.name} is not AnnData, so it has no layers; leave `layer` out")
    if not found.is_folder:
        return _kept_open(_source_then_pieces(found))
    matrix = _only_matrix(found)
    source = _kept_open(_source_then_pieces(matrix))
    with naming(found.name):
        return as_cells_by_genes(source, found, matrix)


def _kept_open(steps: Iterator[Any]) -> Source:
    source: Source = next(steps)
    if isinstance(source, Ordered):
        return replace(source, blocks=steps)
    return replace(source, batches=steps)


def _source_then_pieces(location: Location) -> Iterator[Any]:
    """One generator, so that the file stays open and is named in errors until the last piece."""
    with naming(location.name), opened_alone(location) as (file, name):
        source = None
        if reader := _reader_for(file):
            file.seek(0)
            source = reader(file)
        elif format_suffix(name) in _TABLE_SUFFIXES:
            from ritz.storage.readers.matrices.tabular import read_tabular

            source = read_tabular(file, name)
        if source is None:
            file.seek(0)
            if (opening := file.read(len(HDF5_MAGIC))) == HDF5_MAGIC:
                raise InputError("HDF5 is not read inside a compressed file; decompress it first")
            problem = "the format is not recognised" if opening else "the file is empty"
            raise InputError(f"{problem}; ritz reads {FORMATS}, plain or as .gz, .bz2 or .xz")
        yield from _with_pieces(source)


def _anndata_then_pieces(location: Location, layer: str | None) -> Iterator[Any]:
    with naming(location.name), opened_anndata(location) as root:
        counts = counts_group(root)
        if counts is not None and layer is not None:
            raise InputError("10x data has no layers; leave `layer` out")
        yield from _with_pieces(read_group(root, layer) if counts is None else read_counts(counts))


def _with_pieces(source: Source) -> Iterator[Any]:
    yield source
    yield from source.blocks if isinstance(source, Ordered) else source.batches


def _only_matrix(folder: Location) -> Location:
    def is_matrix(entry: str) -> bool:
        child = folder.child(entry)
        with naming(child.name):
            if not child.filesystem.isfile(child.path):
                return False
            with opened(child) as file:
                return _reader_for(file) is not None

    name = folder.name
    paths = folder.filesystem.ls(folder.path, detail=False)
    paths = sorted(posixpath.basename(path.rstrip("/")) for path in paths)
    paths = [path for path in paths if not is_hidden(path)]
    if len(paths) > MOST_FOLDER_FILES:
        raise InputError(f"the folder {name} holds {len(paths):,} files; give the path of one")
    tables = [path for path in paths if format_suffix(path) in (".csv", ".tsv", ".parquet")]
    matrices = list(filter(is_matrix, paths)) or tables * (len(tables) == 1)
    if len(matrices) > 1:
        raise InputError(
            f"the folder {name} holds {len(matrices)} matrices ({listed(matrices)}); "
            "give the path of one"
        )
    if not matrices:
        raise InputError(
            f"the folder {name} holds no matrix file (found {listed(paths) or 'nothing'}); "
            f"ritz reads {FORMATS}"
        )
    return folder.child(matrices[0])


def _reader_for(file: BinaryIO) -> Callable[[BinaryIO], Source] | None:
    magic = file.read(6)
    if magic == b"\x93NUMPY":
        return partial(read_npy, mappable=isinstance(file, io.BufferedReader))
    if magic.startswith(ZIP_MAGIC):
        return read_npz

    # These load Arrow and numba, which the binary formats do not need.
    from ritz.storage.readers.matrices import bag_of_words, matrix_market, svmlight

    try:
        opening = next(decoded(file))
    except InputError:  # It is not text.
        return None
    if matrix_market.BANNER.match(opening):
        return matrix_market.read_matrix_market
    if bag_of_words.OPENING.match(opening):
        return bag_of_words.read_bag_of_words
    if svmlight.OPENING.match(opening):
        return svmlight.read_svmlight
    return None
