"""AnnData, in memory or as Zarr or HDF5. Both files hold one layout, so one reader serves."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from ritz.storage.errors import InputError, listed
from ritz.storage.labelled import labelled
from ritz.storage.labels import as_labels
from ritz.storage.readers.files.locations import Location
from ritz.storage.readers.matrices.pieces import from_compressed, from_dense
from ritz.storage.sources import Source

_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_LONG = 1000


def h5py() -> Any:
    try:
        return import_module("h5py")
    except ImportError:
        raise InputError(".h5ad files need h5py; run `pip install 'ritz[h5ad]'`") from None


def is_anndata(location: Location) -> bool:
    """Whether it is a Zarr group or an HDF5 file. No other kind of those is read."""
    files = location.filesystem
    if location.is_folder:
        return any(files.isfile(location.child(name).path) for name in ("zarr.json", ".zgroup"))
    with files.open(location.path, "rb", block_size=len(_HDF5_MAGIC)) as file:
        return bool(file.read(len(_HDF5_MAGIC)) == _HDF5_MAGIC)


@contextmanager
def opened_anndata(location: Location) -> Iterator[Any]:
    import zarr

    library = zarr if location.is_folder else h5py()
    try:
        if location.is_folder:
            yield library.open(location.name if "://" in location.name else location.path, mode="r")
        else:
            with location.filesystem.open(location.path, "rb") as file, library.File(file) as root:
                yield root
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        raise InputError(f"it is damaged, or not AnnData ({error})") from error


def read_group(root: Any, layer: str | None) -> Source:
    if not hasattr(root, "keys") or "obs" not in root:
        raise InputError("it has no `obs`, so it is not AnnData; no other HDF5 or Zarr is read")
    paths = {"X": "X", "raw": "raw/X"} | {name: f"layers/{name}" for name in root.get("layers", ())}
    name = _chosen([name for name, path in paths.items() if path in root], layer)
    node, var = root[paths[name]], root["raw/var" if paths[name] == "raw/X" else "var"]
    masks = {key: var[key][:] for key in _members(var) if _dtype(var[key]) == "b"}
    return labelled(_matrix(node), (_names(root["obs"]), _names(var)), masks)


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


def _matrix(node: Any) -> Source:
    if hasattr(node, "shape"):
        return from_dense(node)
    attributes = node.attrs
    layout = str(attributes.get("encoding-type") or attributes["h5sparse_format"])
    rows, columns = map(int, attributes["shape" if "shape" in attributes else "h5sparse_shape"])
    arrays = node["indptr"], _whole(node["indices"]), _whole(node["data"])
    return from_compressed((rows, columns), *arrays, by_row=layout.startswith("csr"))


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


def _names(frame: Any) -> Any:
    if not hasattr(frame, "keys"):  # The oldest files hold a frame as one array of records.
        names = frame[:][frame.dtype.names[0]]
    else:
        index = frame[frame.attrs["_index"]]
        if hasattr(index, "dtype"):
            names = index[:]
        else:
            names = (
                index["values"][:]
                if "values" in index
                else index["categories"][:][index["codes"][:]]
            )
    texts = [name.decode() if isinstance(name, bytes) else str(name) for name in names.tolist()]
    return np.array(texts, np.dtypes.StringDType())
