"""Appending rows to a store, and starting from an earlier result."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import (
    assert_contract,
    assert_same_matrix,
    decaying,
    leftovers,
    random_matrix,
    sparse_with_spectrum,
    with_spectrum,
)
from matrices import SPECTRA

import ritz

OLD, NEW = random_matrix(300, 40, 0.2), random_matrix(50, 40, 0.2, seed=1)


def topics(rows, columns):
    rng = np.random.default_rng(0)
    weights = rng.gamma(0.05, size=(rows, 150)) * decaying(150)
    return sp.csr_array(rng.poisson(weights @ rng.gamma(0.05, size=(150, columns))).astype(float))


def test_appended_rows_reach_the_object_and_the_store(tmp_path):
    matrix = ritz.ingest(OLD, tmp_path / "a.zarr")
    reader, chunk = ritz.open(matrix.path), tmp_path / "a.zarr/partitions/0/values/c.0"
    inode = chunk.stat().st_ino
    matrix.append(NEW * 1e6)
    matrix.append(np.zeros((2, 40)))
    matrix.append(ritz.ingest(NEW, tmp_path / "b.zarr").path)
    expected = sp.vstack([OLD, NEW * 1e6, sp.csr_array((2, 40)), NEW])
    for opened in (matrix, ritz.open(matrix.path)):
        assert_same_matrix(opened.to_scipy(), expected)
    assert matrix.max_abs == abs(expected).max()
    assert_same_matrix(reader.to_scipy(), OLD)
    assert chunk.stat().st_ino == inode and not leftovers(tmp_path)
    ritz.verify(matrix)


def test_a_stale_handle_loses_nobody_s_rows(tmp_path):
    first = ritz.ingest(sp.csr_array((3, 40)), tmp_path / "a.zarr")
    ritz.open(first.path).append(OLD)
    assert_same_matrix(first.append(NEW).to_scipy(), sp.vstack([sp.csr_array((3, 40)), OLD, NEW]))


def test_the_commands_append_and_update(call, tmp_path):
    sp.save_npz(tmp_path / "new.npz", NEW)
    ritz.svd(ritz.ingest(OLD, "a.zarr"), 4, out="old.zarr")
    assert "350 x 40" in call("append a.zarr new.npz")[1]
    assert "not a matrix" in call("append old.zarr new.npz")[2]
    call("svd a.zarr -k 6 --method lanczos --warm-start old.zarr -o old.zarr --overwrite")
    assert_contract(sp.vstack([OLD, NEW]), ritz.open("old.zarr"))


def test_labels_and_columns_grow(tmp_path):
    labels = {"row_labels": [1, 2], "column_labels": ["a", "b"]}
    matrix = ritz.ingest(np.eye(2), tmp_path / "a.zarr", **labels)
    matrix.append([[1, 2, 3]], row_labels=["x"], column_labels=["c"], grow=True)
    assert matrix.to_scipy().toarray().tolist() == [[1, 0, 0], [0, 1, 0], [1, 2, 3]]
    assert matrix.row_labels[:].tolist() == ["1", "2", "x"]
    assert matrix.column_labels[:].tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    "rows, options, cause",
    [
        (np.ones((1, 4)), {"row_labels": [5]}, "4 columns.*grow"),
        (np.ones((1, 3)), {}, "give 1 more"),
        ([[0, 0, np.nan]], {"row_labels": [5]}, "NaN"),
        ([[0, 0, 0.1]], {"row_labels": [5]}, "would round"),
        (np.ones((1, 3)), {"row_labels": [5], "column_labels": ["a"]}, "has no column_labels"),
    ],
)
def test_a_refused_append_changes_nothing(rows, options, cause, tmp_path):
    matrix = ritz.ingest(np.eye(3, dtype=np.float32), tmp_path / "a.zarr", row_labels=[1, 2, 3])
    with pytest.raises(ritz.InputError, match=cause):
        matrix.append(rows, **options)
    assert ritz.open(matrix.path).shape == matrix.shape == (3, 3) and not leftovers(tmp_path)
    ritz.verify(matrix)


@pytest.mark.parametrize("shape", [(3000, 900), (900, 3000)])
@pytest.mark.parametrize("center", [False, True])
def test_updates_take_far_fewer_passes(shape, center, tmp_path):
    whole = topics(*shape)
    expected = whole.toarray() - center * whole.mean(axis=0)
    values = np.linalg.svd(expected, compute_uv=False)
    matrix = ritz.ingest(whole[:-40], tmp_path / "a.zarr")
    ritz.svd(matrix, 50, center=center, out=tmp_path / "s.zarr")
    matrix.append(whole[-40:])
    start = tmp_path / "s.zarr"
    for k in (50, 60):
        start = ritz.svd(matrix, k, center=center, warm_start=start)
        assert_contract(expected, start, expected=values)
        assert start.report.passes <= 0.7 * ritz.svd(matrix, k, center=center).report.passes


@pytest.mark.parametrize("lead", [1.001, 1.05, 3])
def test_a_value_that_the_start_cannot_see_is_found(lead):
    """The new row is in a new column, so every old vector is still exact."""
    values = decaying(4000)
    old = sparse_with_spectrum(values, 5000)
    start = ritz.svd(old, 12, tol=1e-10)
    matrix = sp.block_diag([old, [[lead * values[11]]]], format="csr")
    result = ritz.svd(matrix, 12, warm_start=start)
    assert_contract(matrix, result, expected=np.append(values, lead * values[11]))


@pytest.mark.parametrize("name", SPECTRA)
def test_hard_spectra_from_a_start_that_lacks_the_leading_vectors(name):
    values, k = SPECTRA[name]
    matrix = with_spectrum(values, 450, 400)
    start = np.linalg.svd(matrix, full_matrices=False)[2][k // 2 : k + 5].T
    result = ritz.svd(matrix, k, warm_start=start)
    assert_contract(matrix, result, expected=np.append(values, np.zeros(k)))


@pytest.mark.parametrize("start", [np.zeros((40, 3)), np.ones((25, 60)), ritz.GHA(4).partial_fit])
@pytest.mark.parametrize("method", ["lanczos", "power", "randomized", "gha", "sampling"])
def test_any_start_will_do(start, method):
    start = start(NEW) if callable(start) else start
    assert_contract(OLD, ritz.svd(OLD, 30, method=method, warm_start=start, tol=1e-9), 1e-9)


@pytest.mark.parametrize(
    "start, cause",
    [(np.ones((41, 2)), "41 columns"), (np.full((40, 2), np.nan), "NaN"), ([1, 2], "a list")],
)
def test_starts_that_are_refused(start, cause):
    with pytest.raises(ritz.InputError, match=cause):
        ritz.svd(OLD, 3, method="lanczos", warm_start=start)
