"""The power, randomized and sampling methods, and all of them side by side and on workers."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_contract, decaying, with_spectrum
from matrices import SPECTRA, counts, mixed, standardized

import ritz

APPROXIMATE = ["randomized", "gha", "sampling"]


def assert_honest(matrix, result):
    """What an approximate method promises: orthonormal vectors, and their true residuals."""
    u, s, vt = (np.asarray(factor, np.float64) for factor in result)
    sides = (matrix @ vt.T - u * s, matrix.T @ u - vt.T * s)
    residuals = np.maximum(*(np.linalg.norm(side / (s[0] or 1), axis=0) for side in sides))
    np.testing.assert_allclose(result.report.residuals / (s[0] or 1), residuals, 0.01, 1e-5)
    for gram in (u.T @ u, vt @ vt.T):
        np.testing.assert_allclose(gram, np.eye(len(s)), atol=1e-3)
    assert (np.diff(s) <= 0).all()
    assert not result.report.converged or (residuals <= 1e-4).all()


def error_of(matrix, result):
    return np.linalg.norm(matrix - (result.u * result.s) @ result.vt)


@pytest.mark.parametrize(
    "name", [name for name in SPECTRA if "within" not in name and "flat" not in name]
)
def test_the_power_method_meets_the_contract(name):
    values, k = SPECTRA[name]
    matrix = with_spectrum(values, 420, 380)
    result = ritz.svd(matrix, k, method="power")
    assert_contract(matrix, result, expected=np.append(values, np.zeros(k)))


def test_the_power_method_raises_when_its_passes_run_out():
    with pytest.raises(ritz.ConvergenceError, match="in 5 passes"):
        ritz.svd(with_spectrum(decaying(200), 300, 200), 40, method="power", max_passes=5)


@pytest.mark.parametrize("shape", [(1500, 500), (500, 1500)])
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("method", APPROXIMATE)
def test_approximations_are_close_and_report_their_residuals(method, center, shape):
    matrix = mixed(*shape) if center else counts(*shape)
    expected = standardized(matrix, center, scale=center)
    result = ritz.svd(matrix, 12, method=method, center=center, scale=center)
    assert_honest(expected, result)
    exact = np.linalg.svd(expected, compute_uv=False)[:12]
    assert 0.95 < (result.s**2).sum() / (exact**2).sum() <= 1 + 1e-6
    assert result.report.method == method


@pytest.mark.parametrize("scale", [0, 1e-200, 1, 1e30])
@pytest.mark.parametrize("method", APPROXIMATE)
def test_approximations_are_exact_on_a_low_rank(method, scale):
    values = np.logspace(0, -3, 7) * scale
    matrix = with_spectrum(values, 700, 300)
    result = ritz.svd(matrix, 10, method=method)
    assert_honest(matrix, result)
    np.testing.assert_allclose(result.s, [*values, 0, 0, 0], 1e-6, 1e-9 * scale)


def test_randomized_takes_the_passes_it_is_given_and_beats_power_iteration():
    from sklearn.utils.extmath import randomized_svd

    values = decaying(600)
    matrix, errors = with_spectrum(values, 900, 600), []
    for passes in (2, 3, 4, 9):
        result = ritz.svd(matrix, 20, method="randomized", passes=passes)
        errors.append(np.abs(result.s / values[:20] - 1).max())
        assert result.report.passes == passes + 1 == max(result.report.history)
    assert errors == sorted(errors, reverse=True) and result.report.converged
    assert (
        errors[2]
        < np.abs(randomized_svd(matrix, 20, n_iter=3, random_state=0)[1] / values[:20] - 1).max()
    )


@pytest.mark.parametrize("samples", [40, 160, 1280])
@pytest.mark.parametrize("seed", range(3))
def test_sampling_keeps_the_additive_bound(samples, seed):
    """‖X − X̂‖² ≤ ‖X − Xₖ‖² + (k / samples)·‖X‖², with a few rows holding much of the energy."""
    weights = np.random.default_rng(seed).pareto(1.5, (4000, 1))
    matrix = with_spectrum(decaying(150), 4000, 150, seed) * weights
    squares = np.linalg.svd(matrix, compute_uv=False) ** 2
    result = ritz.svd(matrix, 5, method="sampling", samples=samples, passes=1, seed=seed)
    assert error_of(matrix, result) ** 2 <= squares[5:].sum() + 5 / samples * squares.sum()


@pytest.mark.parametrize("seed", range(3))
def test_adaptive_sampling_keeps_the_relative_bound(seed):
    """‖X − X̂‖ ≤ (1 + ε)·‖X − Xₖ‖. A few faint rows point where no other does."""
    rng = np.random.default_rng(seed)
    matrix = rng.standard_normal((5000, 2)) @ rng.standard_normal((2, 200))
    matrix[:3] = rng.standard_normal((3, 200)) * 0.3
    matrix += rng.standard_normal(matrix.shape) * 1e-3
    best = np.linalg.norm(np.linalg.svd(matrix, compute_uv=False)[5:])
    once, adaptive = (
        error_of(matrix, ritz.svd(matrix, 5, method="sampling", samples=30, passes=n, seed=seed))
        for n in (1, 2)
    )
    assert adaptive <= 1.05 * best and once > 3 * best


def test_merged_pieces_beat_one_piece():
    matrix = with_spectrum(decaying(300), 6000, 300)
    one, merged = (
        error_of(matrix, ritz.svd(matrix, 10, method="sampling", samples=n, passes=1))
        for n in (512, 2048)
    )
    best = np.linalg.norm(decaying(300)[10:])
    assert merged - best < (one - best) / 2


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"passes": 3}, "`passes` is for"),
        ({"method": "gha", "samples": 3}, "`samples` is for"),
        ({"method": "gha", "passes": 0}, "passes must be"),
        ({"center": "yes"}, "True or False"),
    ],
)
def test_settings_that_are_refused(options, cause):
    with pytest.raises(ritz.InputError, match=cause):
        ritz.svd(np.eye(5), 2, **options)


@pytest.mark.parametrize("method", ["gha", "sampling"])
def test_methods_that_cannot_spill_refuse_a_small_budget(method):
    with pytest.raises(ritz.MemoryBudgetError, match="lower k, raise `memory`"):
        ritz.svd(sp.eye_array(400_000, format="csr"), 100, method=method, memory="1GB")


def test_compare_shows_every_method(call, tmp_path):
    sp.save_npz(tmp_path / "a.npz", counts(2000, 300))
    rows = json.loads(call("compare a.npz -k 8 --json")[1])
    found = {row["method"]: row for row in rows}
    assert set(found) == {"lanczos", "power", "dense", *APPROXIMATE}
    assert all(row["seconds"] > 0 and row["passes"] > 0 and row["energy"] > 0.95 for row in rows)
    assert found["dense"]["error"] < 1e-6 < found["sampling"]["residual"]


@pytest.mark.parametrize("seed", range(150))
def test_random_problems_by_a_random_method(seed):
    rng = np.random.default_rng(seed)
    rows, columns = np.exp(rng.uniform(0, 5, 2)).astype(int)
    k = rng.integers(1, min(rows, columns) + 1)
    matrix = [
        np.eye(rows, columns),
        rng.random((rows, columns)) < rng.choice([0.02, 0.5, 0.98]),
        with_spectrum(np.logspace(0, -rng.uniform(0, 14), k), rows, columns, seed),
        rng.normal(10 ** rng.uniform(-3, 8, columns), 10 ** rng.uniform(-4, 4), (rows, columns)),
    ][rng.integers(4)] * rng.choice([1, 1e25, 1e-25])
    center, scale, warm = rng.random(3) < 0.5
    method = rng.choice(["lanczos", "dense", *APPROXIMATE])
    start = ritz.svd(matrix[: rows // 2 + 1], 1) if warm else None
    result = ritz.svd(matrix, k, method=method, center=center, scale=scale, warm_start=start)
    check = assert_honest if method in APPROXIMATE else assert_contract
    check(standardized(matrix, center, scale), result)


def test_every_method_on_workers(tmp_path, monkeypatch):
    monkeypatch.setattr("ritz.storage.matrices.ingest.SMALLEST_PARTITION", 2000)
    for shape in (300, 60), (60, 300):
        ritz.ingest(mixed(*shape), tmp_path / f"{shape[0]}.zarr")
    options = {"center": True, "scale": True}
    with ritz.cluster(Path(__file__).parents[1] / "dask-cluster.yaml"):
        for path in tmp_path / "300.zarr", tmp_path / "60.zarr":
            expected = standardized(ritz.open(path).to_scipy(), scale=True)
            exact = np.linalg.svd(expected, compute_uv=False)[:6]
            for method in APPROXIMATE:
                result = ritz.svd(path, 6, method=method, **options)
                assert_honest(expected, result)
                np.testing.assert_allclose(result.s, exact, rtol=0.05)
        monkeypatch.setattr("ritz.tasks.svd.plan._DRIVER_BASIS_BYTES", 0)
        assert_contract(expected, ritz.svd(path, 8, warm_start=result, **options))
        monkeypatch.setattr("ritz.tasks.svd.plan._DRIVER_BASIS_BYTES", 2**30)
        assert_contract(expected, ritz.svd(path, 2, method="power", **options))

        matrix = counts(900, 200)
        gha = ritz.GHA(5, center=True).partial_fit(matrix[:500]).partial_fit(iter([matrix[500:]]))
        exact = np.linalg.svd(standardized(matrix), compute_uv=False)[:5]
        np.testing.assert_allclose(gha.singular_values_, exact, rtol=1e-3)
    assert result.report.workers == 2
