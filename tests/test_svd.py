"""The accuracy contract, on the inputs that break similar tools."""

import multiprocessing
import sys

import dask
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from helpers import assert_contract, decaying, random_matrix, sparse_with_spectrum, with_spectrum
from matrices import SPECTRA

import ritz


@pytest.mark.parametrize("tol", [1e-4, 1e-10])
@pytest.mark.parametrize("shape", [(500, 400), (400, 700)])
@pytest.mark.parametrize("name", SPECTRA)
def test_planted_spectra(name, shape, tol):
    values, k = SPECTRA[name]
    matrix = with_spectrum(values, *shape)
    result = ritz.svd(matrix, k, method="lanczos", tol=tol)
    assert_contract(matrix, result, tol, np.append(values, np.zeros(k)))


@pytest.mark.parametrize("name", SPECTRA)
def test_planted_spectra_where_the_basis_cannot_fill_the_space(name):
    values, k = SPECTRA[name]
    rest = np.linspace(1, 0, 6000) * min(values) * (len(values) > 100)
    values = np.append(values, rest)
    matrix = sparse_with_spectrum(values, 9000)
    assert_contract(matrix, ritz.svd(matrix, k), expected=values)


def test_a_lone_value_just_above_a_large_plateau_is_not_skipped():
    values = np.r_[1.0005, np.ones(50_000), np.linspace(0.9, 0, 50_000)]
    matrix = sp.diags_array(values, format="csr")
    assert_contract(matrix, ritz.svd(matrix, 1), expected=values)


def test_a_bunch_wider_than_the_basis_converges_at_a_tight_tolerance():
    values = decaying(5000) ** 0.3
    values[5:155] = values[5] * (1 + 1e-7 * np.random.default_rng(0).random(150))
    matrix = sparse_with_spectrum(values, 5000)
    assert_contract(matrix, ritz.svd(matrix, 10, tol=1e-10, max_passes=1000), 1e-10, values)


def test_a_block_that_collapses_again_and_again_is_replaced():
    """With empty rows, what rounding adds to a dependent column lies in the span as well."""
    for seed in range(20):
        matrix = sp.csr_array(random_matrix(124, 124, 0.1, seed) * (np.arange(124) < 78)[:, None])
        assert_contract(matrix, ritz.svd(matrix, 124, method="lanczos", tol=1e-10), 1e-10)


def with_gaps():
    """Empty rows, empty columns, whole empty partitions, and a short last one."""
    rows = np.r_[0:50, 600_000:600_050, 800_000]
    block = random_matrix(len(rows), 40, 0.3).tocoo()
    return sp.csr_array((block.data, (rows[block.row], block.col * 3)), shape=(800_001, 130))


SHAPES = {
    "identity": (sp.eye_array(500, format="csr"), 70),
    "whole identity": (sp.eye_array(37, format="csr"), 37),
    "zeros": (sp.csr_array((300, 200)), 20),
    "all of the zeros": (sp.csr_array((9, 20)), 9),
    "stored zeros": (random_matrix(200, 100) * 0, 5),
    "one entry": (sp.csr_array(([-3.0], ([7], [2])), shape=(300, 200)), 20),
    "one by one": (np.array([[-2.0]]), 1),
    "one row": (random_matrix(1, 500, 0.5), 1),
    "one column": (random_matrix(500, 1, 0.5), 1),
    "k is the width": (random_matrix(200, 75, 0.2), 75),
    "k is the height": (random_matrix(75, 200, 0.2), 75),
    "k is the height, nearly square": (random_matrix(90, 100, 0.2), 90),
    "k is the size, singular": (random_matrix(100, 100, 0.01), 100),
    "flat": (random_matrix(1500, 1200, 0.01), 30),
    "ones": (np.ones((400, 300), np.float32), 3),
}


@pytest.mark.parametrize("method", ["auto", "lanczos", "dense"])
@pytest.mark.parametrize("name", SHAPES)
def test_awkward_shapes(name, method):
    matrix, k = SHAPES[name]
    assert_contract(matrix, ritz.svd(matrix, k, method=method))


def test_empty_rows_columns_and_partitions():
    matrix = with_gaps()
    filled = matrix[np.flatnonzero(np.diff(matrix.indptr))].toarray()
    assert_contract(matrix, ritz.svd(matrix, 8), expected=np.linalg.svd(filled, compute_uv=False))


def test_too_large_a_k_names_the_largest_allowed():
    with pytest.raises(ValueError, match=r"k=31 .* 30 x 50 .* largest k allowed is 30"):
        ritz.svd(random_matrix(30, 50), 31)


@pytest.mark.parametrize("method", ["lanczos", "dense"])
@pytest.mark.parametrize(
    "scale, dtype",
    [(1e30, "f4"), (1e-30, "f4"), (1e30, "f8"), (1e-30, "f8"), (1e250, "f8"), (1e-250, "f8")],
)
def test_extreme_magnitudes(scale, dtype, method, tmp_path):
    matrix = (random_matrix(400, 300) * scale).astype(dtype)
    for source in (matrix, ritz.ingest(matrix, tmp_path / "a.zarr")):
        assert_contract(matrix, ritz.svd(source, 10, method=method))


def test_huge_and_tiny_entries_together():
    scales = np.logspace(30, -30, 300)
    matrix = sp.csr_array(random_matrix(400, 300, 0.2) * scales).astype("f4")
    assert_contract(matrix, ritz.svd(matrix, 80, method="lanczos"))


def test_long_sums_of_equal_terms_do_not_drift():
    """float32 sums of equal terms err all one way, and a float32 check would agree with them."""
    size = 300_000
    rest = sp.diags_array(np.linspace(1, 0, size) ** 2000 * 30, format="csr")
    matrix = sp.vstack([np.full((1, size), 0.1), rest], format="csr").astype("f4")
    result = ritz.svd(matrix, 1)
    assert_contract(matrix, result, expected=sp.linalg.svds(matrix.astype("f8"), 1)[1])


@pytest.mark.parametrize("transposed", [False, True])
def test_work_follows_the_short_side(transposed):
    matrix = sp.csr_array(random_matrix(300, 2_000_000, 0.002) * decaying(300)[:, None])
    expected = np.sqrt(np.linalg.eigvalsh((matrix @ matrix.T).toarray()))
    matrix = matrix.T.tocsr() if transposed else matrix
    # A basis on the long side would need more than this budget for one pass.
    result = ritz.svd(matrix, 5, memory="800MB")
    assert_contract(matrix, result, expected=expected)
    assert result.report.passes < 30


@pytest.mark.parametrize("tol", [0.5, 1e-2, 1e-6, 1e-8, 1e-13])
def test_tolerance_sets_the_precision(tol):
    matrix = sparse_with_spectrum(decaying(2000), 3000)
    result = ritz.svd(matrix, 20, tol=tol)
    assert_contract(matrix, result, tol, decaying(2000))
    assert result.u.dtype == result.vt.dtype == (np.float32 if tol > 1e-5 else np.float64)


def test_values_and_signs_do_not_depend_on_seed_method_or_chunking(tmp_path, monkeypatch):
    matrix = sparse_with_spectrum(decaying(600), 900)
    first = ritz.svd(matrix, 12, method="dense")
    others = [ritz.svd(matrix, 12, method="lanczos", seed=seed) for seed in range(3)]
    monkeypatch.setattr("ritz.storage.matrices.ingest.SMALLEST_PARTITION", 100)
    chunked = ritz.ingest(matrix, tmp_path / "a.zarr")
    assert len(chunked.table) == 16
    for other in [*others, ritz.svd(chunked, 12)]:
        np.testing.assert_allclose(other.s, first.s, rtol=1e-4)
        assert ((other.vt * first.vt).sum(axis=1) > 0.999).all()
        assert ((other.u * first.u).sum(axis=0) > 0.999).all()


def test_the_first_of_tied_entries_is_positive():
    matrix = np.outer(np.arange(1.0, 301), np.r_[0.1, -1, 1 + 1e-6, np.zeros(197)])
    for method in ("lanczos", "dense"):
        assert ritz.svd(matrix, 1, method=method).vt[0, 1] > 0


def test_a_seed_repeats_to_the_bit():
    matrix = sparse_with_spectrum(decaying(40_000), 90_000)
    first, again, other = (ritz.svd(matrix, 30, seed=seed, memory="2GB") for seed in (1, 1, 2))
    for found, expected in zip(again, first, strict=True):
        np.testing.assert_array_equal(found, expected)
    assert not np.array_equal(other.u, first.u)


def top_value(seed):
    return ritz.svd(sparse_with_spectrum(decaying(60_000), 100_000), 30, seed=seed).s[0]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_gets_threads_of_its_own():
    with dask.config.set(num_workers=2):
        expected = top_value(0)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(top_value, [0]).get(60) == pytest.approx(expected)


def test_coordinates_of_rows_are_the_matrix_times_v():
    matrix = sparse_with_spectrum(decaying(2000), 3000)
    u, s, vt = ritz.svd(matrix, 20)
    np.testing.assert_allclose(u * s, matrix @ vt.T, atol=1e-6)


def test_falling_short_raises():
    with pytest.raises(ritz.ConvergenceError, match="in 5 passes.*max_passes"):
        ritz.svd(random_matrix(3000, 2000, 0.01), 10, max_passes=5)


@pytest.mark.parametrize(
    "settings",
    [
        {"k": 0},
        {"k": 2.5},
        {"k": True},
        {"tol": 0},
        {"tol": np.nan},
        {"seed": -1},
        {"method": "qr"},
        {"memory": "lots"},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ritz.InputError, match=next(iter(settings))):
        ritz.svd(np.eye(5), **{"k": 2} | settings)


@pytest.mark.parametrize("seed", range(40))
def test_random_problems(seed):
    rng = np.random.default_rng(seed)
    rows, columns = (int(np.exp(rng.uniform(0, 6.3))) for _ in range(2))
    matrix = random_matrix(rows, columns, rng.choice([0.003, 0.05, 0.6]), seed)
    if rng.random() < 0.3:
        matrix.data[:] = 1
    matrix = sp.csr_array(matrix * 10 ** (rng.choice([0, 2, 12]) * rng.random(columns)))
    k, tol = int(np.exp(rng.uniform(0, np.log(min(rows, columns) + 1)))), rng.choice([1e-4, 1e-9])
    assert_contract(matrix, ritz.svd(matrix, k, method="lanczos", tol=tol, seed=seed), tol)


def test_real_matrices_agree_with_lapack(data):
    paths = [path for path in sorted((data / "matrices").glob("*.mtx")) if path.stem != "w156"]
    assert len(paths) >= 18
    for path in paths:
        matrix = sp.csr_array(scipy.io.mmread(path, spmatrix=False), dtype=np.float64)
        short = min(matrix.shape)
        if short < 2000:
            expected = np.linalg.svd(matrix.toarray(), compute_uv=False)
        else:  # Far quicker, and exact enough for the largest values.
            expected = np.sqrt(np.abs(np.linalg.eigvalsh((matrix.T @ matrix).toarray())))
        for k in {1, min(10, short), min(100, short), short if short < 500 else 1}:
            assert_contract(matrix, ritz.svd(path, k, method="lanczos"), expected=expected)
        assert_contract(matrix, ritz.svd(path, min(20, short), tol=1e-10), 1e-10, expected)
