"""AnnData and 10x folders in, preparation on the way, and scores and loadings out."""

import gzip
import json

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from helpers import assert_same_matrix, leftovers
from matrices import counts
from sklearn.decomposition import PCA

import ritz

pytestmark = pytest.mark.filterwarnings("ignore:::anndata")

COUNTS = sp.csr_matrix(counts(120, 50))
CELLS, GENES = [f"cell-{n}" for n in range(120)], [f"gène{n}" for n in range(50)]
VARIABLE = np.arange(50) % 3 > 0


@pytest.fixture
def cells():
    layers = {"by gene": COUNTS.tocsc() * 2, "dense": COUNTS.toarray() - 1}
    var = pd.DataFrame({"highly_variable": VARIABLE, "mean": 0.5}, GENES)
    found = anndata.AnnData(COUNTS, pd.DataFrame(index=CELLS), var, layers=layers)
    found.raw = anndata.AnnData(COUNTS[:, :7], var=pd.DataFrame(index=GENES[:7]))
    return found


def saved(cells, form, folder):
    if form == "object":
        return cells
    if form.startswith("zarr"):
        with anndata.settings.override(zarr_write_format=int(form[-1])):
            cells.write_zarr(folder / "cells.zarr")
        return folder / "cells.zarr"
    cells.write_h5ad(path := folder / "cells.h5ad", compression="gzip")
    return anndata.read_h5ad(path, backed="r") if form == "backed" else path


def prepared():
    dense = COUNTS.toarray().astype(np.float64)
    return np.log1p(dense / np.maximum(dense.sum(axis=1, keepdims=True), 1) * 1e4)[:, VARIABLE]


@pytest.mark.parametrize("form", ["object", "backed", "h5ad", "zarr2", "zarr3"])
def test_every_layer_is_read_with_its_names(form, cells, tmp_path):
    source = saved(cells, form, tmp_path)
    for layer, expected in {None: COUNTS, "raw": COUNTS[:, :7], **cells.layers}.items():
        matrix = ritz.ingest(source, tmp_path / "a.zarr", layer=layer, overwrite=True)
        assert_same_matrix(matrix.to_scipy(), expected)
        assert matrix.row_labels[:].tolist() == CELLS
        assert matrix.column_labels[:].tolist() == GENES[: expected.shape[1]]
    assert ritz.svd(source, 2).row_labels.tolist() == CELLS
    with pytest.raises(ritz.InputError, match="no layer 'spliced'; choose from X, raw, .*dense"):
        ritz.ingest(source, tmp_path / "b.zarr", layer="spliced")


def test_real_files_equal_their_makers_readers(data, tmp_path):
    folder = data / "formats/single-cell"
    expected = anndata.read_h5ad(folder / "adata.h5ad")
    matrix = ritz.ingest(folder / "adata.h5ad", tmp_path / "a.zarr")
    assert_same_matrix(matrix.to_scipy(), expected.X)
    assert matrix.column_labels[:].tolist() == expected.var_names.tolist()

    folder /= "filtered_feature_bc_matrix"
    matrix = ritz.ingest(folder, tmp_path / "b.zarr")
    assert_same_matrix(matrix.to_scipy(), scipy.io.mmread(folder / "matrix.mtx.gz").T)
    genes = pd.read_csv(folder / "features.tsv.gz", sep="\t", header=None)[1]
    assert matrix.column_labels[:].tolist() == genes.tolist()
    assert matrix.row_labels[0] == "AAACCCAAGGAGAGTA-1"


def test_an_older_10x_folder_with_a_prefix(tmp_path):
    scipy.io.mmwrite(tmp_path / "GSM1_matrix.mtx", COUNTS.T)
    (tmp_path / "GSM1_genes.tsv").write_text("".join(f"E\t{gene}\r\n" for gene in GENES), "utf-8")
    with pytest.raises(ritz.InputError, match="needs barcodes.tsv"):
        ritz.svd(tmp_path, 2)
    (tmp_path / "GSM1_barcodes.tsv.gz").write_bytes(gzip.compress("\n".join(CELLS[1:]).encode()))
    with pytest.raises(ritz.InputError, match="name 50 and 119"):
        ritz.svd(tmp_path, 2)
    (tmp_path / "GSM1_barcodes.tsv.gz").write_bytes(gzip.compress("\n".join(CELLS).encode()))
    result = ritz.svd(tmp_path, 2)
    assert (result.row_labels.tolist(), result.column_labels.tolist()) == (CELLS, GENES)


@pytest.mark.parametrize("group", ["matrix", "GRCh38"])
def test_cell_rangers_h5(group, tmp_path):
    by_cell = sp.csc_array(COUNTS.T)
    parts = {name: getattr(by_cell, name) for name in ("data", "indices", "indptr", "shape")}
    parts["barcodes"], genes = np.array(CELLS, "S"), np.char.encode(GENES)
    kinds = np.where(VARIABLE, b"Gene Expression", b"Antibody Capture")
    newer = {"features/name": genes, "features/feature_type": kinds}
    with h5py.File(tmp_path / "counts.h5", "w") as file:
        for name, part in (parts | (newer if group == "matrix" else {"gene_names": genes})).items():
            file[f"{group}/{name}"] = part
    matrix = ritz.ingest(tmp_path / "counts.h5", tmp_path / "a.zarr", columns="Gene Expression")
    kept = VARIABLE | (group != "matrix")
    assert_same_matrix(matrix.to_scipy(), COUNTS[:, kept])
    assert matrix.row_labels[:].tolist() == CELLS
    assert matrix.column_labels[:].tolist() == np.array(GENES)[kept].tolist()


def test_damaged_anndata_is_refused(tmp_path):
    big = anndata.AnnData(sp.csr_matrix(np.ones((3000, 100))))
    next((saved(big, "zarr2", tmp_path) / "X/data").glob("0")).unlink()
    path = saved(big, "h5ad", tmp_path)
    path.write_bytes(path.read_bytes()[:5000])
    for name, cause in (("cells.zarr", "X/data are missing"), ("cells.h5ad", "damaged")):
        with pytest.raises(ritz.InputError, match=cause):
            ritz.svd(tmp_path / name, 1)


@pytest.mark.parametrize(
    "columns", ["highly_variable", VARIABLE, np.flatnonzero(VARIABLE), np.array(GENES)[VARIABLE]]
)
@pytest.mark.parametrize("layer", [None, "by gene"])
def test_rows_are_normalized_before_columns_are_chosen(
    columns, layer, cells, tmp_path, monkeypatch
):
    monkeypatch.setattr("ritz.storage.matrices.ingest.SMALLEST_PARTITION", 100)
    options = {"normalize": 1e4, "log1p": True, "columns": columns, "layer": layer}
    matrix = ritz.ingest(cells, tmp_path / "a.zarr", **options)
    np.testing.assert_allclose(matrix.to_scipy().toarray(), prepared(), rtol=1e-6)
    assert matrix.column_labels[:].tolist() == np.array(GENES)[VARIABLE].tolist()


def test_repeats_are_summed_before_log1p_and_columns_take_the_order_given(tmp_path):
    source = sp.coo_array(([1.0, 2, 7], ([0, 0, 40_000], [2, 2, 0])), (40_001, 3))
    matrix = ritz.ingest(source, tmp_path / "a.zarr", log1p=True, columns=[2, 0])
    np.testing.assert_allclose(matrix.to_scipy().toarray(), np.log1p(source.toarray()[:, [2, 0]]))


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"columns": "variable"}, "highly_variable"),
        ({"columns": ["gène1", "TP53"]}, "'TP53'"),
        ({"columns": [3, 50]}, "no column 50"),
        ({"columns": [3, 3]}, "distinct"),
        ({"columns": VARIABLE[1:]}, "49 entries"),
        ({"normalize": True}, "like 1e4"),
        ({"log1p": True, "layer": "dense"}, "is negative"),
    ],
)
def test_preparation_that_is_refused(options, cause, cells, tmp_path):
    with pytest.raises(ritz.InputError, match=cause):
        ritz.ingest(cells, tmp_path / "a.zarr", **options)
    assert not list(tmp_path.iterdir())


def test_from_counts_to_anndata(cells, call, tmp_path):
    source, out = saved(cells, "h5ad", tmp_path), tmp_path / "s.zarr"
    call("ingest cells.h5ad -o a.zarr --normalize 1e4 --log1p --columns highly_variable")
    shown = json.loads(call("svd a.zarr -k 0.5 --center -o s.zarr --json")[1])
    expected = PCA(0.5).fit(prepared())
    np.testing.assert_allclose(shown["shares"], expected.explained_variance_ratio_, rtol=1e-5)

    ritz.export(out, cells)
    assert not cells.varm["PCs"][~VARIABLE].any()
    for name in ("pca.h5ad", "pca.zarr") * 2:
        ritz.export(out, tmp_path / name, overwrite=True)
    copies = anndata.read_h5ad(tmp_path / "pca.h5ad"), anndata.read_zarr(tmp_path / "pca.zarr")
    for found in (*copies, cells[:, VARIABLE]):
        assert (list(found.obs_names), found.var_names[0]) == (CELLS, "gène1")
        np.testing.assert_allclose(found.obsm["X_pca"], expected.transform(prepared()), atol=1e-4)
        np.testing.assert_allclose(found.varm["PCs"], expected.components_.T, atol=1e-5)
        np.testing.assert_allclose(found.uns["pca"]["variance"], expected.explained_variance_, 1e-5)

    with pytest.raises(FileExistsError, match="never replaced"):
        ritz.export(out, source, overwrite=True)
    with pytest.raises(ritz.InputError, match="in their order"):
        ritz.export(out, cells[::-1].copy())
    assert not [name for name in leftovers(tmp_path) if not name.startswith(".z")]
