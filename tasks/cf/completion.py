"""Soft-impute: minimize ‖X − A‖² over the known entries, plus μ times X's nuclear norm.

Each step fills the gaps from X, and lowers the singular values of that matrix by μ/2. The filled
matrix is the sparse residual plus the low-rank X, and is only ever multiplied by. It changes so
little from step to step that one pass of subspace iteration keeps its singular space current.
"""

from functools import partial

import numpy as np

from ritz.storage.models.ratings import Shard
from ritz.storage.sources import Array
from ritz.tasks.cf.picks import orthonormal
from ritz.tasks.cf.shards import map_in_waves
from ritz.tasks.cf.solving import Prior
from ritz.tasks.cf.trainer import BIAS_RIDGE, Figures, Problem, Trainer
from ritz.tasks.cf.vectors import (
    ITEMS,
    SINGLE,
    USERS,
    Layout,
    product,
    sum_of_squares,
    transposed_product,
)
from ritz.tasks.execution.site import Site

_TOLERANCE = 1e-7
_NOISE_SHARE = 0.6


class SoftImpute(Trainer):
    """The items' factors are X's right singular vectors, and the users' are X times those."""

    cold_epochs, warm_epochs = 150, 30

    def __init__(self, problem: Problem, center: bool = True) -> None:
        super().__init__(problem, 1.0)
        self._center, k = center, self.layout.k
        noise = (problem.typical_counts**0.5).sum()
        given = problem.penalty
        self._threshold = _NOISE_SHARE * noise if given is None else given / 2 / self.layout.scale
        users, items = self.state["users"], self.state["items"]
        basis, _ = orthonormal(items[:, :k])
        users[:, :k], items[:, :k] = users[:, :k] @ (items[:, :k].T @ basis), basis
        self.state["values"] = np.zeros(k)

    def step(self, epoch: int) -> Figures:
        problem, k = self.problem, self.layout.k
        users, items = self.state["users"], self.state["items"]
        left, right, squares = np.empty_like(users), np.zeros(items.shape), 0.0
        work, shards = partial(_filled_products, self.layout), problem.ratings.shards
        results = map_in_waves(problem.team, "cf-complete", work, shards, items, users)
        for shard, (own, term, errors) in zip(shards, results, strict=True):
            left[shard.start : shard.stop] = own
            right += term
            squares += errors

        # With Z the filled matrix, left = Z·V and right = Zᵀ·left, so Z ≈ U·Uᵀ·Z for U ∥ left.
        spanning = left[:, :k].astype(float)
        basis, lengths = orthonormal(spanning)
        whitening = (spanning.T @ basis) / np.where(lengths > 0, lengths**2, np.inf)
        projected = (right[:, :k] + items[:, :k] @ (users[:, :k].T @ spanning)) @ whitening
        vectors, values = orthonormal(projected)
        kept = (values - self._threshold).clip(0)
        users[:, :k] = basis @ ((projected.T @ vectors) * (kept / values.clip(1e-300)))
        items[:, :k] = vectors

        if self._center:
            for side, (own, sums) in enumerate(((users, left), (items, right))):
                bias, counts = self.layout.bias(side), problem.counts(side)
                # Both sides move at once, so each goes half of its way.
                own[:, bias] += (
                    (sums[:, bias] - BIAS_RIDGE * own[:, bias]) / (counts + BIAS_RIDGE) / 2
                )
        change, self.state["values"] = np.abs(kept - self.state["values"]).max(), kept
        self.state["finished"] = epoch > 20 and change <= _TOLERANCE * values[0]
        return {"rmse": (squares / problem.ratings.size) ** 0.5}

    def priors(self) -> tuple[Prior, Prior]:
        """The nuclear norm is the least (‖P‖² + ‖Q‖²)/2 over P·Qᵀ = X, which gives these ridges."""
        values, diagonals = self.state["values"].clip(1e-6), np.ones((2, self.layout.width), SINGLE)
        diagonals *= BIAS_RIDGE if self._center else 1e9
        diagonals[:, : self.layout.k] = self._threshold * np.array([1 / values, values]) + 1e-9
        return Prior(np.diag(diagonals[USERS])), Prior(np.diag(diagonals[ITEMS]))


def _filled_products(
    layout: Layout, site: Site, shard: Shard, items: Array, users: Array
) -> tuple[Array, Array, float]:
    """Z·V, and the sparse part of Zᵀ·Z·V. Their bias columns get the sums of the residuals."""
    rows = shard.load()
    residuals = layout.residuals(rows, users, items)
    left = product(rows, residuals, items)
    left[:, : layout.k] += users[:, : layout.k]
    left[:, layout.one(USERS)] = 1
    return left, transposed_product(rows, residuals, left, len(items)), sum_of_squares(residuals)
