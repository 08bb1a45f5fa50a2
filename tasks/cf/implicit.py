"""Alternating least squares for clicks: every pair that was not seen is a 0 of weight 1.

All rows of a side then share one precision (Hu, Koren and Volinsky, 2008). In coordinates that
make it the identity, a row of n clicks is a system of n unknowns, and most rows are far below k.
"""

from functools import partial

import numpy as np

from ritz.storage.models.ratings import Shard
from ritz.storage.sources import Array
from ritz.tasks.cf.alternating import Als
from ritz.tasks.cf.shards import Work
from ritz.tasks.cf.solving import Prior, solve
from ritz.tasks.cf.trainer import SIDES
from ritz.tasks.cf.vectors import ITEMS, SINGLE, USERS, Layout, estimates, sum_of_squares, zeros
from ritz.tasks.execution.site import Site
from ritz.tasks.kernels.least_squares import BLOCK, SHORT_ROW, solve_short_rows

_CONFIDENCE = 3.0
_RIDGE = 8.5


class ImplicitAls(Als):
    def prior(self, side: int) -> Prior:
        problem, other = self.problem, self.state[SIDES[1 - side]]
        confidence = problem.confidence or _CONFIDENCE
        # Short histories need a larger ridge, but in very little data it would leave no factor.
        strength = _RIDGE + 130 / problem.typical_counts[USERS]
        strength = min(strength, 0.1 * problem.ratings.size**0.5)
        ridge = problem.penalty or strength * (1 + confidence * np.log1p(problem.ratings.mean))
        return Prior(other.T @ other, ridge=float(ridge), confidence=confidence)

    def _half_step(self, side: int) -> tuple[Work, Array, tuple[Array, ...]]:
        if side == ITEMS and self.problem.relatedness:  # Each item has a precision of its own.
            return super()._half_step(side)
        prior, other = self.prior(side), self.state[SIDES[1 - side]]
        values, axes = np.linalg.eigh(prior.precision.astype(float))
        # Rounding can leave the Gram matrix's least values below zero.
        whitener = (axes / (values.clip(values[-1] * 1e-7) + prior.ridge) ** 0.5) @ axes.T
        whitener[self.layout.k :] = whitener[:, self.layout.k :] = 0
        work = partial(_solve_shard, self.layout, side, prior.confidence, whitener.astype(SINGLE))
        return work, np.matmul(other, whitener.astype(SINGLE), out=zeros(*other.shape)), ()


def _solve_shard(
    layout: Layout,
    side: int,
    confidence: float,
    whitener: Array,
    site: Site,
    shard: Shard,
    other: Array,
) -> tuple[Array, float]:
    rows, longest = shard.load(), min(SHORT_ROW, layout.k // 2)
    vectors, long = zeros(rows.height, layout.width), np.flatnonzero(rows.counts > longest)
    work = zeros(SHORT_ROW // BLOCK, SHORT_ROW, BLOCK), zeros(3, SHORT_ROW), zeros(2, SHORT_ROW)
    solve_short_rows(rows[:3], longest, other, confidence, vectors, work)
    prior = Prior(np.eye(layout.width), confidence=confidence)
    vectors[long] = solve(rows.take(long), side, other, layout, prior)
    errors = (rows.values > 0) - estimates(rows, vectors, other) if side == USERS else zeros(0)
    return vectors @ whitener, sum_of_squares(errors)
