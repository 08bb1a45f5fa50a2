"""Streaming by the generalized Hebbian algorithm."""

import io
import json
import signal
import subprocess
import tracemalloc

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from helpers import RITZ, decaying, random_matrix, wait_until, with_spectrum
from matrices import counts, standardized
from sklearn.datasets import dump_svmlight_file

import ritz
from ritz.pipeline.session import Session
from ritz.tasks.svd import hebbian
from ritz.tasks.svd.batches import Batch
from ritz.tasks.svd.strips import strips_of


def captured(matrix, components):
    """The share of the best possible energy."""
    dense = matrix.toarray() if sp.issparse(matrix) else matrix
    best = np.linalg.svd(dense, compute_uv=False)[: len(components)]
    np.testing.assert_allclose(components @ components.T, np.eye(len(components)), atol=1e-9)
    return (np.linalg.norm(dense @ components.T / best[0]) / np.linalg.norm(best / best[0])) ** 2


def as_batch(rows):
    with Session(None, None, None) as session:
        strips = [
            s for partition in session.matrix(rows).partitions() for s in strips_of(partition)
        ]
    return Batch(strips, rows.shape[1], np.ones(rows.shape[0]))


def textbook_step(weights, rows):
    """Sanger (1989), summed over the rows: Δcᵢⱼ = ηᵢ·yᵢ·(xⱼ − Σ_{k≤i} cₖⱼ·yₖ)."""
    c, change = weights.T, np.zeros(weights.T.shape)
    for x in rows:
        y = c @ x
        for i in range(len(c)):
            change[i] += y[i] * (x - y[: i + 1] @ c[: i + 1])
    return (c + change / ((rows @ weights) ** 2).sum(axis=0)[:, None]).T


@pytest.mark.parametrize("k", [1, 4], ids=["Oja", "Sanger"])
def test_one_step_is_the_textbook_s(k):
    rng = np.random.default_rng(0)
    rows, past = random_matrix(60, 25, 0.3), rng.standard_normal((25, 3))
    every = np.vstack([past.T, rows.toarray()])
    basis = np.linalg.qr(rng.standard_normal((25, k)))[0]
    weights = basis @ np.linalg.svd(every @ basis)[2].T  # Outputs are uncorrelated before a step.
    found, _ = hebbian.sanger_step(weights, past, as_batch(rows))
    expected = textbook_step(weights, every)
    np.testing.assert_allclose(
        found * np.sign((found * expected).sum(axis=0)), expected, atol=1e-12
    )


def test_steps_by_rows_are_the_same_steps():
    rng = np.random.default_rng(0)
    rows, factor = random_matrix(30, 90, 0.3), rng.standard_normal((90, 4))
    batch, noise = as_batch(rows), rng.standard_normal((34, 3))
    weights = np.hstack([factor[:, :2], factor @ noise[:4] + rows.T @ noise[4:]])
    for _ in range(hebbian.STEPS):
        weights, energies = hebbian.sanger_step(weights, factor, batch)
    hebbian._steps_by_rows(factor, factor, batch, 2, noise)
    np.testing.assert_allclose(
        np.abs(factor), np.abs(weights * np.sqrt(energies))[:, :4], atol=1e-9
    )


@pytest.mark.parametrize("scale", [1e-200, 1, 1e30])
@pytest.mark.parametrize("height", [7, 150, 600])
@pytest.mark.parametrize("k", [1, 8])
def test_one_pass_needs_no_step_size(k, height, scale):
    matrix = with_spectrum(decaying(120) * scale, 600, 120)
    gha = ritz.GHA(k)
    for start in range(0, 600, height):
        gha.partial_fit(iter([matrix[start : start + height]]))  # An iterator does not wait.
    assert captured(matrix, gha.components_) > 0.99
    np.testing.assert_allclose(gha.singular_values_, decaying(k) * scale, rtol=0.03)
    np.testing.assert_allclose(gha.transform(matrix), matrix @ gha.components_.T, 0, 1e-12 * scale)


def test_real_counts_in_threads(data, monkeypatch):
    monkeypatch.setattr("ritz.tasks.svd.batches.BATCH_ENTRIES", 50_000)
    monkeypatch.setattr("ritz.storage.matrices.ingest.SMALLEST_PARTITION", 10_000)
    path = next((data / "formats/uci-bow").glob("docword*"))
    with Session(None, None, None) as session:
        matrix = session.matrix(path).to_scipy()
    best = sp.linalg.svds(matrix, 20, return_singular_vectors=False, rng=0)
    components = ritz.GHA(20).partial_fit(path).components_
    assert np.linalg.norm(matrix @ components.T) ** 2 > 0.99 * (best**2).sum()


def test_columns_that_appear_later_and_data_that_grows_larger():
    first, second = counts(200, 50), counts(200, 40, seed=1) * 1000
    whole = sp.block_diag([first, second], format="csr")
    gha = ritz.GHA(8).partial_fit(first).partial_fit(iter([whole[200:], first[:0], first[:9]]))
    assert gha.shape == (409, 90)
    assert captured(whole, gha.components_) > 0.999
    np.testing.assert_allclose(gha.transform(first), gha.transform(whole[:200]))


@pytest.mark.parametrize("mean", [0, 5, 1e7])
@pytest.mark.parametrize("columns", [30, 500])
def test_centring_follows_a_mean_that_moves(mean, columns):
    matrix = with_spectrum(decaying(30) * 50, 400, columns) + mean
    matrix[250:, :10] += 1
    gha = ritz.GHA(6, center=True)
    for block in np.array_split(matrix, 5):
        gha.partial_fit(iter([block]))
    np.testing.assert_allclose(gha.mean_, matrix.mean(axis=0), 1e-12, 1e-12)
    exact = np.linalg.svd(standardized(matrix), compute_uv=False)[:6]
    np.testing.assert_allclose(gha.singular_values_, exact, rtol=0.01)
    assert captured(standardized(matrix), gha.components_) > 0.999


@pytest.mark.parametrize("center", [False, True])
def test_forgetting_weighs_rows_by_age(center, monkeypatch):
    monkeypatch.setattr("ritz.tasks.svd.batches.BATCH_ENTRIES", 1000)
    monkeypatch.setattr("ritz.storage.matrices.ingest.SMALLEST_PARTITION", 500)
    matrix = np.vstack([with_spectrum([9, 8, 7], 600, 14, seed) + seed / 9 for seed in (0, 1)])
    gha = (
        ritz.GHA(3, center=center, half_life=100)
        .partial_fit(matrix[:500])
        .partial_fit(iter([matrix[500:]]))
    )
    weights = 0.5 ** (np.arange(1200)[::-1] / 100)
    weighted = (matrix - center * np.average(matrix, 0, weights)) * np.sqrt(weights)[:, None]
    exact = np.linalg.svd(weighted, compute_uv=False)[:3]
    np.testing.assert_allclose(gha.singular_values_, exact, rtol=1e-8)


def test_small_arrays_wait_for_a_full_batch_and_may_be_reused():
    matrix, gha, row = with_spectrum(decaying(120), 300, 120), ritz.GHA(8), np.empty((1, 120))
    for row[0] in matrix:
        gha.partial_fit(row)
    assert gha.shape == (300, 120)
    np.testing.assert_allclose(gha.components_, ritz.GHA(8).partial_fit(matrix).components_)
    assert gha.shape == (300, 120)


def test_fewer_rows_than_components():
    gha = ritz.GHA(5).partial_fit(np.zeros((2, 9))).partial_fit([[0, 3, 0, 0, 0, -4, 0, 0, 0]])
    np.testing.assert_allclose(gha.singular_values_, [5, 0, 0, 0, 0], atol=1e-12)
    np.testing.assert_allclose(gha.components_[0, [1, 5]], [-0.6, 0.8])
    np.testing.assert_allclose(gha.components_ @ gha.components_.T, np.eye(5), atol=1e-12)


def test_a_saved_state_goes_on_to_the_bit(tmp_path):
    matrix = counts(600, 200)
    gha = ritz.GHA(4, center=True, half_life=500, seed=3).partial_fit(matrix[:300])
    gha.save(tmp_path / "g.zarr")
    resumed = ritz.open(tmp_path / "g.zarr").partial_fit(matrix[300:])
    np.testing.assert_array_equal(resumed.components_, gha.partial_fit(matrix[300:]).components_)
    resumed.save(tmp_path / "g.zarr")
    assert ritz.info(tmp_path / "g.zarr")["shape"] == [600, 200]
    ritz.export(tmp_path / "g.zarr", tmp_path / "g.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "g.npz")["vt"], gha.components_)


def test_a_bad_block_is_named_and_the_earlier_ones_are_kept():
    gha = ritz.GHA(2)
    with pytest.raises(ritz.InputError, match="row block 2 .*row 1, column 0.*NaN"):
        gha.partial_fit(iter([np.eye(3), np.eye(3), [[1, 0, 0], [np.nan, 0, 0]]]))
    np.testing.assert_allclose(gha.singular_values_, [2**0.5] * 2)


def test_memory_does_not_grow_with_the_stream(monkeypatch):
    monkeypatch.setattr("ritz.pipeline.gha.BATCH_ENTRIES", 5000)
    block, peaks = counts(500, 100), []
    for count in (10, 10, 60):
        tracemalloc.start()
        ritz.GHA(3).partial_fit(block for _ in range(count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def svmlight(matrix, zero_based):
    text = io.BytesIO()
    dump_svmlight_file(
        sp.csr_matrix(matrix), np.zeros(matrix.shape[0]), text, zero_based=zero_based
    )
    return text.getvalue()


@pytest.fixture
def piped(monkeypatch, call):
    def run(content, options):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))
        status, _, message = call(f"stream - -o g.zarr {options}")
        return message if status else None

    return run


@pytest.mark.parametrize("zero_based", [False, True])
def test_standard_input_resumes_even_if_index_0_comes_late(zero_based, piped, tmp_path):
    matrix = counts(300, 40).toarray()
    matrix[:200, 0], matrix[-1, [0, -1]] = 0, 50
    early, late = (svmlight(rows, zero_based) for rows in (matrix[:200], matrix[200:]))
    assert not piped(early, "-k 5")
    assert "--resume" in piped(late, "-k 5")
    assert "k=5" in piped(late, "-k 6 --resume")
    assert "line 101" in piped(late + b"1 2:x\n", "--resume")
    assert not piped(late, "--resume")
    gha = ritz.open(tmp_path / "g.zarr")
    assert gha.shape == (300, 40) and captured(matrix, gha.components_) > 0.999


def test_standard_input_in_another_format(piped, tmp_path):
    matrix, text = counts(100, 30), io.BytesIO()
    scipy.io.mmwrite(text, matrix)
    assert "no rows" in piped(b"", "-k 3")
    assert not piped(text.getvalue(), "-k 3")
    assert captured(matrix, ritz.open(tmp_path / "g.zarr").components_) > 0.999


def test_a_growing_store_is_followed_and_no_row_is_learned_twice(call, tmp_path):
    matrix, out = counts(500, 40), tmp_path / "g.zarr"
    store = ritz.ingest(matrix[:200], tmp_path / "a.zarr")
    command = [*RITZ, "stream", store.path, "-k", "4", "-o", out, "--follow", "--every", "0.05"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(out.exists)
            store.append(matrix[200:400])
            wait_until(lambda: rows_in(out) == 400)
        finally:
            process.send_signal(signal.SIGTERM)
    store.append(matrix[400:])
    shown = json.loads(call("stream a.zarr -o g.zarr --resume --json")[1])
    assert shown["shape"] == [500, 40]
    np.testing.assert_allclose(shown["s"], np.linalg.svd(matrix.toarray())[1][:4], rtol=1e-3)


def rows_in(path):
    try:
        return ritz.open(path).shape[0]
    except (ritz.StoreError, FileNotFoundError):  # It was being replaced.
        return 0
