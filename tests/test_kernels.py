"""Kernels, orthogonalization and lanes, against their plain NumPy twins."""

import threading
from concurrent.futures import CancelledError
from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import random_matrix

from ritz.pipeline import projection
from ritz.storage.matrices.partition import build_partition
from ritz.storage.scratch import Scratch
from ritz.storage.sources import Entries
from ritz.tasks.execution.lanes import run_lanes
from ritz.tasks.execution.site import Site
from ritz.tasks.execution.team import Team, split
from ritz.tasks.kernels.sparse import add_transposed, multiply
from ritz.tasks.kernels.vectors import lanes_for
from ritz.tasks.svd.orthogonal import Noise, orthonormalize
from ritz.tasks.svd.space import Space

KINDS = [(8, "f4"), (16, "f4"), (32, "f4"), (8, "f8"), (16, "f8"), (32, "f8")]


@pytest.fixture(params=["held", "filed"])
def team(request):
    with Scratch(None) as scratch:
        yield Team(Site(scratch, 2**30 if request.param == "held" else 0, 2, shares=False), None)


def contents(team, panels):
    return np.hstack([team.site.read(p, 0, p.rows)[:, : p.columns] for p in panels]).astype(float)


@pytest.mark.parametrize("width, dtype", KINDS)
def test_sparse_products(width, dtype):
    matrix = random_matrix(333, 217, 0.3).tocoo()
    entries = Entries(matrix.row.astype("u4"), matrix.col.astype("u4"), matrix.data)
    strip, lanes = build_partition(0, 333, entries)[3:], lanes_for(width, np.dtype(dtype))
    x = np.random.default_rng(0).standard_normal((217, width)).astype(dtype)
    y, z = np.full((333, width), np.nan, dtype), np.ones_like(x)
    multiply(*strip, x, y, lanes)
    add_transposed(*strip, y, z, lanes)
    np.testing.assert_allclose(y, matrix @ x, atol=300 * np.finfo(dtype).eps)
    np.testing.assert_allclose(z, 1 + matrix.T @ y, atol=3000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("rows", [1, 7, 263, 30_001])
@pytest.mark.parametrize("width, dtype", KINDS)
def test_dense_products(width, dtype, rows, team):
    space, rounding = Space(team, rows, width, np.dtype(dtype), False), np.finfo(dtype).eps
    panels = [space.random(columns, (0, columns)) for columns in (width, 3, width - 1)]
    joined = contents(team, panels)
    weights = np.random.default_rng(0).standard_normal((joined.shape[1], width + 2))
    mixed = contents(team, space.mix(panels, weights))
    np.testing.assert_allclose(mixed, joined @ weights, atol=200 * rounding)
    panel, products = space.mix_and_measure(panels, weights[:, :5], panels[1:])
    expected = contents(team, [*panels[1:], panel]).T @ contents(team, [panel])
    np.testing.assert_allclose(products, expected, atol=100 * rounding * np.abs(expected).max())


@pytest.mark.parametrize("rank", [0, 1, 9, 24])
@pytest.mark.parametrize("rows", [24, 500])
def test_orthonormalizing_any_rank(rows, rank, team):
    space, rng = Space(team, rows, 8, np.dtype("f8"), False), np.random.default_rng(0)
    weights = (rng.standard_normal((24, rank)) * np.logspace(0, -14, rank)) @ rng.random((rank, 24))
    panels = space.mix([space.random(8, (1, number)) for number in range(3)], weights)
    given = contents(team, panels)
    basis, factor = orthonormalize(space, panels, Noise(0).within(space))
    q = contents(team, basis)
    np.testing.assert_allclose(q.T @ q, np.eye(24), atol=1e-14)
    np.testing.assert_allclose(q @ factor, given, atol=1e-13)


def test_shares_follow_weights_and_strengths():
    assert split(10, [1, 3, 1]) == [(0, 2), (2, 8), (8, 10)]
    assert split(np.array([9, 1, 1, 1, 6]), [1, 1]) == [(0, 1), (1, 5)]
    assert sum(stop - start for start, stop in split(np.array([5]), [1, 1, 1])) == 1


@pytest.mark.parametrize("seed", range(12))
def test_rows_are_projected_as_dense_algebra_would(seed, monkeypatch):
    monkeypatch.setattr(projection, "_THREAD_ENTRIES", 20)
    monkeypatch.setattr(projection, "BATCH_ENTRIES", 15)
    rng = np.random.default_rng(seed)
    height, k = rng.choice([1, 2, 40]), rng.integers(1, 20)
    dense = rng.integers(1, 4, (height, 90)) * (rng.random((height, 90)) < 0.1)
    dense[:, 5] = seed % 2
    rows = sp.csr_array(dense.astype(rng.choice(["i2", "f4", "f8"])))
    vt = np.asarray(rng.standard_normal((k, 90)), order=rng.choice(["C", "F"]))
    for mean, scale in product([None, rng.random(90)], [None, 1 + rng.random(90)]):
        expected = (dense - (0 if mean is None else mean)) / (1 if scale is None else scale) @ vt.T
        np.testing.assert_allclose(projection.project(rows, vt, mean, scale), expected, atol=1e-12)


@pytest.mark.parametrize("column", [-1, 3])
def test_projection_follows_no_index_out_of_range(column):
    rows = sp.csr_array(np.eye(3))
    rows.indices[1] = column
    with pytest.raises(ValueError, match="indices must be"):
        projection.project(rows, np.asfortranarray(np.eye(3)), None)


@pytest.mark.parametrize("brief", [False, True])
@pytest.mark.parametrize("failing", range(3))
def test_a_failed_lane_stops_the_others_and_is_the_one_reported(failing, brief):
    stopping, started, stopped = threading.Event(), threading.Barrier(3), []

    def work(lane):
        started.wait(10)
        if lane == failing:
            raise KeyError(lane)
        stopped.append(stopping.wait(10))
        raise CancelledError

    with pytest.raises(KeyError):
        run_lanes("test", work, 3, stopping, brief)
    assert stopped == [True, True]
