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
from ritz.storage.readers.files.locations import ZIP_MAGIC, Location, locate, opened
from ritz.storage.readers.matrices.anndata import is_anndata, opened_anndata, read_group
from ritz.storage.readers.matrices.numpy_files import read_npy, read_npz
from ritz.storage.readers.matrices.ten_x import as_cells_by_genes
from ritz.storage.sources import Ordered, Source

FORMATS = (
    "AnnData, 10x folders, and Matrix Market (.mtx), SciPy .npz, NumPy .npy, svmlight/LIBSVM and "
    "UCI bag-of-words"
)
MOST_FOLDER_FILES = 100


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
    with naming(location.name), opened(location) as file:
        reader = _reader_for(file)
        if reader is None:
            file.seek(0)
            problem = "the format is not recognised" if file.read(1) else "the file is empty"
            raise InputError(f"{problem}; ritz reads {FORMATS}, plain or as .gz, .bz2 or .xz")
        file.seek(0)
        yield from _with_pieces(reader(file))


def _anndata_then_pieces(location: Location, layer: str | None) -> Iterator[Any]:
    with naming(location.name), opened_anndata(location) as root:
        yield from _with_pieces(read_group(root, layer))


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
    paths = [path for path in paths if not path.startswith(".")]
    if len(paths) > MOST_FOLDER_FILES:
        raise InputError(f"the folder {name} holds {len(paths):,} files; give the path of one")
    matrices: list[str] = list(filter(is_matrix, paths))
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

    opening = next(decoded(file))
    if matrix_market.BANNER.match(opening):
        return matrix_market.read_matrix_market
    if bag_of_words.OPENING.match(opening):
        return bag_of_words.read_bag_of_words
    if svmlight.OPENING.match(opening):
        return svmlight.read_svmlight
    return None
