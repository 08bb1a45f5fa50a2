"""AnnData, in memory or as Zarr or HDF5. Both files hold one layout, so one reader serves."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from ritz.storage.errors import InputError, listed
from ritz.storage.labelled import labelled
from ritz.storage.labels import as_labels, check_labels
from ritz.storage.readers.files.locations import Location, as_damage, check_expansion
from ritz.storage.readers.matrices.pieces import from_compressed, from_dense
from ritz.storage.sources import Array, Source, check_shape

HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_LONG = 1000
MOST_NAMES = 2**28


def h5py() -> Any:
    try:
        return import_module("h5py")
    except ImportError:
        raise InputError(".h5ad and .h5 files need h5py; run `pip install 'ritz[h5ad]'`") from None


def is_anndata(location: Location) -> bool:
    """Whether it is a Zarr group or an HDF5 file. No other kind of those is read."""
    files = location.filesystem
    if location.is_folder:
        return any(files.isfile(location.child(name).path) for name in ("zarr.json", ".zgroup"))
    with files.open(location.path, "rb", block_size=len(HDF5_MAGIC)) as file:
        return bool(file.read(len(HDF5_MAGIC)) == HDF5_MAGIC)


@contextmanager
def opened_anndata(location: Location) -> Iterator[Any]:
    import zarr

    library = zarr if location.is_folder else h5py()
    with as_damage("it is damaged, or not AnnData", OSError, AttributeError):
        if location.is_folder:
            yield library.open(location.name if "://" in location.name else location.path, mode="r")
        else:
            with location.filesystem.open(location.path, "rb") as file, library.File(file) as root:
                yield root


def read_group(root: Any, layer: str | None) -> Source:
    if not hasattr(root, "keys") or "obs" not in root:
        raise InputError("it has no `obs`, so it is not AnnData; nor is it 10x data")
    paths = {"X": "X", "raw": "raw/X"} | {name: f"layers/{name}" for name in root.get("layers", ())}
    name = _chosen([name for name, path in paths.items() if path in root], layer)
    node, var = root[paths[name]], root["raw/var" if paths[name] == "raw/X" else "var"]
    masks = {key: loaded(var[key]) for key in _members(var) if _dtype(var[key]) == "b"}
    labels = _names(root["obs"]), _names(var)
    check_labels(labels, _shape(node))  # Now, since the declared shape may be far too large.
    return labelled(_matrix(node), labels, masks)


def read_object(data: Any, layer: str | None, read: Callable[[Any], Source]) -> Source:
    holders = {"X": data, "raw": data.raw}
    found = {name: one.X for name, one in holders.items() if one is not None and one.X is not None}
    name = _chosen([*found, *filter(None, data.layers)], layer)
    array, var = (found | dict(data.layers))[name], (data.raw if name == "raw" else data).var
    source = _matrix(array.group) if hasattr(array, "group") else read(array)  # Backed by a file.
    labels = (as_labels(frame.index.tolist(), "names") for frame in (data.obs, var))
    masks = {key: var[key].to_numpy() for key in var if var[key].dtype == bool}
    return labelled(source, (next(labels), next(labels)), masks)


def _chosen(names: list[str], layer: str | None) -> str:
    if (layer or "X") not in names:
        raise InputError(f"there is no layer {layer or 'X'!r}; choose from {listed(names, 30)}")
    return layer or "X"


def _shape(node: Any) -> tuple[int, int]:
    sides = (
        node.shape
        if hasattr(node, "shape")
        else node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
    )
    check_shape(shape := tuple(map(int, sides)))
    return shape[0], shape[1]


def _matrix(node: Any) -> Source:
    if hasattr(node, "shape"):
        return from_dense(node)
    layout = str(node.attrs.get("encoding-type") or node.attrs["h5sparse_format"])
    if "csr" not in layout and "csc" not in layout:
        raise InputError(f"its matrix is of the unknown kind {layout!r}")
    arrays = node["indptr"], _whole(node["indices"]), _whole(node["data"])
    return from_compressed(_shape(node), *arrays, by_row="csr" in layout)


def _whole(array: Any) -> Any:
    """Zarr reads a lost chunk as zeros, which no long stretch of a sparse matrix's arrays is."""
    if hasattr(array, "nchunks_initialized") and array.chunks[0] >= _LONG:
        lost = (array.shape[0] - _LONG) // array.chunks[0] + 1 - array.nchunks_initialized
        if lost > 0:
            raise InputError(f"{lost} chunks of {array.name} are missing; restore them from a copy")
    return array


def _members(frame: Any) -> list[str]:
    return list(frame.keys()) if hasattr(frame, "keys") else []


def _dtype(node: Any) -> str:
    return str(node.dtype.kind) if hasattr(node, "dtype") else ""


def _names(frame: Any) -> Array:
    if not hasattr(frame, "keys"):  # The oldest files hold a frame as one array of records.
        return as_texts(loaded(frame)[frame.dtype.names[0]])
    index = frame[frame.attrs["_index"]]
    if hasattr(index, "dtype"):
        return as_texts(loaded(index))
    if "values" in index:
        return as_texts(loaded(index["values"]))
    return as_texts(loaded(index["categories"])[loaded(index["codes"])])


def loaded(array: Any) -> Any:
    """The whole of an array with an entry for each row or column."""
    if array.size > MOST_NAMES or array.size * array.dtype.itemsize > 64 * MOST_NAMES:
        raise InputError(f"{array.name} is past the limit of {MOST_NAMES:,} names")
    if hasattr(array, "id"):  # HDF5 fills in what was never written.
        check_expansion(array.id.get_storage_size(), array.size * max(array.dtype.itemsize, 64))
    return array[:]


def as_texts(names: Array) -> Array:
    texts = [name.decode() if isinstance(name, bytes) else str(name) for name in names.tolist()]
    return np.array(texts, np.dtypes.StringDType())
