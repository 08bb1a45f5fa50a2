"""Scores and loadings, where AnnData and scanpy keep those of a PCA."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ritz.storage.errors import InputError
from ritz.storage.folders import LocalFolder, replacing
from ritz.storage.labels import AxisLabels
from ritz.storage.readers.files.locations import locate
from ritz.storage.readers.matrices.anndata import h5py, is_anndata, opened_anndata
from ritz.storage.readers.matrices.pieces import spans
from ritz.storage.sources import Array

_SLICE_ENTRIES = 2**20


@dataclass(frozen=True)
class Components:
    u: Any
    s: Array
    vt: Any
    shares: Array
    labels: AxisLabels

    @property
    def variances(self) -> dict[str, Array]:
        return {"variance": self.s**2 / max(len(self.u) - 1, 1), "variance_ratio": self.shares}


def annotate(data: Any, found: Components) -> None:
    """Add to an AnnData object. Genes that the PCA left out get loadings of 0."""
    rows, columns = (None if given is None else given[:].tolist() for given in found.labels)
    if len(found.u) != data.n_obs or rows not in (None, data.obs_names.tolist()):
        raise InputError("the result's rows are not the AnnData's observations, in their order")
    loadings = np.asarray(found.vt).T
    if len(loadings) != data.n_vars or columns not in (None, data.var_names.tolist()):
        unique = columns is not None and data.var_names.is_unique
        if not unique or ((places := data.var_names.get_indexer(columns)) < 0).any():
            raise InputError(
                "the result's columns cannot be found among the AnnData's variables; they need "
                "labels, and those must be unique (see `var_names_make_unique`)"
            )
        loadings = np.zeros((data.n_vars, len(found.s)), loadings.dtype)
        loadings[places] = np.asarray(found.vt).T
    data.obsm["X_pca"] = np.asarray(found.u) * found.s.astype(loadings.dtype)
    data.varm["PCs"], data.uns["pca"] = loadings, found.variances


def write_anndata(target: LocalFolder, found: Components, overwrite: bool) -> None:
    """Write a new AnnData, with no X: as HDF5 if the name ends with .h5ad, else as Zarr."""
    import zarr

    if target.exists():
        _check_replaceable(target, overwrite)
    path = target.resolved().url
    if target.name.lower().endswith(".h5ad"):
        with replacing(path) as file, h5py().File(file.name, "w") as root:
            _write(root, "create_dataset", h5py().string_dtype(), found)
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=os.path.dirname(path)) as work:
        # Every AnnData that is in use reads version 2.
        _write(zarr.open_group(f"{work}/new", mode="w", zarr_format=2), "create_array", str, found)
        if target.exists():
            os.rename(path, f"{work}/old")
        os.rename(f"{work}/new", path)


def _check_replaceable(target: LocalFolder, overwrite: bool) -> None:
    """Someone who names the AnnData of their counts hopes to add to it, not to lose them."""
    location, members = locate(target.url), set()
    if is_anndata(location):
        with opened_anndata(location) as root:
            members = set(root.keys())
    if members != {"obs", "var", "obsm", "varm", "uns"}:
        raise FileExistsError(
            f"{target} exists and is not an earlier export, so it is never replaced; choose "
            "another name, or add to an AnnData object with `ritz.export(result, adata)`"
        )
    if not overwrite:
        raise FileExistsError(f"{target} exists; pass --overwrite (overwrite=True) to replace it")


def _write(root: Any, creator: str, text: Any, found: Components) -> None:
    def tagged(node: Any, kind: str, version: str) -> Any:
        node.attrs.update({"encoding-type": kind, "encoding-version": version})
        return node

    def group(parent: Any, name: str) -> Any:
        return tagged(parent.create_group(name), "dict", "0.1.0")

    def array(parent: Any, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
        node = getattr(parent, creator)(name, shape=shape, dtype=dtype)
        return tagged(node, "string-array" if dtype is text else "array", "0.2.0")

    k, dtype = len(found.s), found.u.dtype
    axes: tuple[tuple[str, str, int, Callable[[slice], Array]], ...] = (
        ("obs", "X_pca", len(found.u), lambda span: found.u[span] * found.s),
        ("var", "PCs", found.vt.shape[1], lambda span: found.vt[:, span].T),
    )
    tagged(root, "anndata", "0.1.0")
    for (axis, key, length, read), labels in zip(axes, found.labels, strict=True):
        frame = tagged(root.create_group(axis), "dataframe", "0.2.0")
        frame.attrs.update({"_index": "_index", "column-order": []})
        names = array(frame, "_index", (length,), text)
        vectors = array(group(root, f"{axis}m"), key, (length, k), dtype)
        for span in spans(length, max(_SLICE_ENTRIES // k, 1)):
            given = range(length)[span] if labels is None else labels[span].tolist()
            names[span] = np.array([str(name) for name in given], object)
            vectors[span] = read(span).astype(dtype)
    pca = group(group(root, "uns"), "pca")
    for name, values in found.variances.items():
        array(pca, name, (k,), values.dtype)[:] = values
