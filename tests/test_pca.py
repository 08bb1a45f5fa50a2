"""Centring and scaling, choosing k, projecting, and least squares, against dense answers."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from helpers import assert_contract, decaying, random_matrix, with_spectrum
from matrices import counts, dwarfed, mixed, standardized

import ritz

MATRICES = {
    "counts": counts,
    "means of 3": lambda *shape: dwarfed(*shape, 3),
    "means of 1e9": lambda *shape: dwarfed(*shape, 1e9),
    "means of 1e13": lambda *shape: dwarfed(*shape, 1e13),
    "float32 with means of 1e5": lambda *shape: dwarfed(*shape, 1e5).astype(np.float32),
    "mixed": mixed,
    "entries near 1e30": lambda *shape: counts(*shape) * np.float32(1e30),
    "entries near 1e-30": lambda *shape: dwarfed(*shape, 1e6) * 1e-30,
}


@pytest.mark.parametrize("shape", [(400, 150), (150, 400)])
@pytest.mark.parametrize("center, scale", [(True, False), (True, True), (False, True)])
@pytest.mark.parametrize("name", MATRICES)
def test_centring_and_scaling_meet_the_contract(name, center, scale, shape):
    matrix = MATRICES[name](*shape)
    expected = standardized(matrix, center, scale)
    result = ritz.svd(matrix, 10, center=center, scale=scale)
    assert_contract(expected, result)
    unit = np.abs(expected).max()
    np.testing.assert_allclose(
        result.shares, (result.s / unit) ** 2 / ((expected / unit) ** 2).sum(), rtol=1e-6
    )


@pytest.mark.parametrize("method", ["dense", "power", "lanczos"])
def test_every_exact_method_centres_at_a_tight_tolerance(method):
    matrix = mixed(300, 120)
    result = ritz.svd(matrix, 5, method=method, center=True, scale=True, tol=1e-10)
    assert_contract(standardized(matrix, scale=True), result, 1e-10)


@pytest.mark.parametrize("shape", [(40, 700), (700, 40)])
def test_all_the_components_of_a_centred_matrix(shape):
    matrix = counts(*shape)
    result = ritz.svd(matrix, 40, center=True)
    assert_contract(standardized(matrix), result)
    np.testing.assert_allclose(
        result.inverse_transform(result.u * result.s), matrix.toarray(), atol=1e-3
    )


@pytest.mark.parametrize("method", ["lanczos", "dense"])
def test_identical_rows_centre_to_nothing(method):
    result = ritz.svd(
        np.tile([0.1, 3e9, 0, -7] * 9, (50, 1)), 3, method=method, center=True, scale=True
    )
    assert_contract(np.zeros((50, 36)), result)
    assert not result.shares.any() and (result.scale == 1).all()


def test_moments_merge_over_partitions_and_a_store_keeps_them(tmp_path, monkeypatch):
    monkeypatch.setattr("ritz.storage.matrices.ingest.SMALLEST_PARTITION", 500)
    matrix = mixed(900, 80)
    stored = ritz.ingest(matrix, tmp_path / "a.zarr")
    ritz.svd(stored, 6, center=True, scale=True, out=tmp_path / "s.zarr")
    result, dense = ritz.open(tmp_path / "s.zarr"), matrix.toarray()
    assert len(stored.table) > 8
    assert_contract(standardized(matrix, scale=True), result)
    np.testing.assert_allclose(result.mean, dense.mean(axis=0), rtol=1e-13)
    np.testing.assert_allclose(result.scale[3:], np.where(dense.any(0), dense.std(0), 1)[3:])
    assert result.report.history[result.report.passes] <= 1e-4


@pytest.mark.parametrize("form", [np.array, sp.csr_array, sp.coo_matrix, lambda rows: iter([rows])])
def test_new_rows_are_projected_and_mapped_back(form):
    matrix = mixed(400, 60).toarray()
    result = ritz.svd(matrix[:300], 60, center=True, scale=True, tol=1e-10)
    coordinates = result.transform(form(matrix[300:]))
    expected = (matrix[300:] - result.mean) / result.scale @ result.vt.T
    np.testing.assert_allclose(coordinates, expected, atol=1e-10)
    np.testing.assert_allclose(result.inverse_transform(coordinates), matrix[300:], atol=1e-6)
    lone = matrix[:1] * (np.arange(60) < 9)
    np.testing.assert_allclose(result.transform(form(lone)), result.transform(lone), atol=1e-10)


@pytest.mark.parametrize("size", [1e-60, 1e60])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_coordinates_beyond_the_range_of_float32(size, form):
    matrix = counts(400, 90).toarray().astype(float) * size
    result = ritz.svd(matrix, 3, method="lanczos")
    expected = result.u * (result.s / size)
    np.testing.assert_allclose(result.transform(form(matrix)) / size, expected, atol=1e-2)


def test_rows_with_their_columns_in_another_order_are_refused(tmp_path):
    (tmp_path / "old.csv").write_text("user,item,rating\nann,a,1\nbo,b,2\n")
    (tmp_path / "new.csv").write_text("user,item,rating\ncy,b,1\ncy,a,2\n")
    result = ritz.svd(tmp_path / "old.csv", 1)
    np.testing.assert_allclose(result.transform(tmp_path / "old.csv"), [[0], [2]])
    with pytest.raises(ritz.InputError, match="another order"):
        result.transform(tmp_path / "new.csv")


@pytest.mark.parametrize(
    "rows, cause",
    [
        (np.ones((2, 5)), "shape"),
        ([[np.nan] * 30], "NaN"),
        (np.ma.masked_equal(np.eye(30), 1), "masked"),
    ],
)
def test_rows_that_cannot_be_projected(rows, cause):
    with pytest.raises(ritz.InputError, match=cause):
        ritz.svd(counts(50, 30), 3).transform(np.asanyarray(rows))


@pytest.mark.parametrize("method", ["lanczos", "dense"])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
@pytest.mark.parametrize("center", [False, True])
def test_a_share_of_the_energy_gets_the_fewest_components(share, method, center):
    matrix = with_spectrum(decaying(200), 500, 300)
    expected = standardized(matrix, center)
    squares = np.linalg.svd(expected, compute_uv=False) ** 2
    result = ritz.svd(matrix, share, method=method, center=center)
    assert result.k == np.argmax(squares.cumsum() >= share * squares.sum()) + 1
    assert_contract(expected, result)
    np.testing.assert_allclose(result.shares, squares[: result.k] / squares.sum(), rtol=1e-6)


def test_a_share_stops_at_max_k_and_says_so():
    with pytest.warns(UserWarning, match="30 components hold .* raise `max_k`"):
        assert ritz.svd(random_matrix(400, 300), 0.9, max_k=30).k == 30


@pytest.mark.parametrize("k", [50, 200, 320])
def test_least_squares_equal_the_dense_pseudo_inverse(data, k):
    matrix = scipy.io.mmread(data / "matrices/illc1033.mtx").toarray()
    s = np.linalg.svd(matrix, compute_uv=False)
    # Many of its values are 1 to within rounding, and a cut must not fall among them.
    k = next(n for n in range(k, 321) if n == 320 or s[n - 1] - s[n] > 1e-3)
    b = np.random.default_rng(0).standard_normal((1033, 2))
    expected = np.linalg.pinv(matrix, rcond=(s[k - 1] - 1e-5) / s[0]) @ b
    found = ritz.lstsq(data / "matrices/illc1033.mtx", b, k=k)
    assert np.linalg.norm(found - expected) <= 1e-7 * np.linalg.norm(expected)


@pytest.mark.parametrize("shape", [(300, 200), (200, 300)])
def test_least_squares_past_the_rank_and_from_a_stored_svd(shape, tmp_path):
    matrix, b = with_spectrum(decaying(20), *shape), np.arange(shape[0])
    np.testing.assert_allclose(ritz.lstsq(matrix, b, k=30), np.linalg.pinv(matrix, 1e-9) @ b, 1e-6)
    result = ritz.svd(matrix, 20, tol=1e-10, out=tmp_path / "s.zarr")
    np.testing.assert_allclose(ritz.lstsq(result, b, k=4), np.linalg.pinv(matrix, 0.55) @ b, 1e-6)
    with pytest.raises(ritz.InputError, match="b has 3 rows"):
        ritz.lstsq(matrix, b[:3], k=4)
