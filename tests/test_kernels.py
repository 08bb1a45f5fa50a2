"""Kernels and orthogonalization, against their plain NumPy twins."""

import numpy as np
import pytest
from helpers import random_matrix

from ritz.storage.partition import build_partition
from ritz.storage.scratch import Scratch
from ritz.storage.sources import Entries
from ritz.tasks.kernels.sparse import add_transposed, multiply
from ritz.tasks.kernels.vectors import lanes_for
from ritz.tasks.orthogonal import Noise, orthonormalize
from ritz.tasks.site import Site
from ritz.tasks.space import Space
from ritz.tasks.team import Team, split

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
