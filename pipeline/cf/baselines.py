"""The baselines that are not trained by epochs: item means, and two plain SVDs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from ritz.storage.sources import Array
from ritz.tasks.cf.solving import Prior
from ritz.tasks.cf.trainer import Figures, Problem, Trainer
from ritz.tasks.cf.vectors import ITEMS, USERS, sum_of_squares


class Baseline(Trainer):
    """Each item's mean, or 0 if not `shifted`, plus a truncated SVD of what that leaves."""

    cold_epochs = warm_epochs = 1

    def __init__(self, problem: Problem, shifted: bool, resources: dict[str, Any]) -> None:
        super().__init__(problem, 0)
        self._shifted, self._resources = shifted, resources

    def step(self, epoch: int) -> Figures:
        layout, ratings = self.layout, self.problem.ratings
        users, items = self.state["users"], self.state["items"]
        shifts = (
            self._means() if self._shifted else np.full(len(items), -layout.mean / layout.scale)
        )
        items[:, layout.bias(ITEMS)] = shifts
        if k := min(layout.k, *ratings.shape):
            from ritz.pipeline.svd import svd

            blocks = self._blocks(shifts.astype(np.float32))
            u, s, vt = svd(blocks, k, tol=1e-2, seed=self.problem.seed, **self._resources)
            users[:, :k], items[:, :k] = np.asarray(u) * s**0.5, np.asarray(vt).T * s**0.5
        squares = 0.0
        for shard, rows in ratings.loaded():
            residuals = layout.residuals(rows, users[shard.start : shard.stop], items)
            squares += sum_of_squares(residuals)
        return {"rmse": (squares / ratings.size) ** 0.5}

    def priors(self) -> tuple[Prior, Prior]:
        """Users have no bias, and an item's is its plain mean."""
        users, items = super().priors()
        for side, prior, precision in ((USERS, users, 1e9), (ITEMS, items, 1e-6)):
            prior.precision[(self.layout.bias(side),) * 2] = precision
        return users, items

    def _means(self) -> Array:
        ratings = self.problem.ratings
        sums = sum(
            np.bincount(rows.columns, self.layout.standardized(rows.values), ratings.shape[1])
            for _, rows in ratings.loaded()
        )
        means: Array = sums / ratings.column_counts.clip(1)
        return means

    def _blocks(self, shifts: Array) -> Iterator[Any]:
        for _, rows in self.problem.ratings.loaded():
            values = self.layout.standardized(rows.values) - shifts[rows.columns]
            yield scipy.sparse.csr_array(
                (values, rows.columns, rows.starts), (rows.height, len(shifts))
            )
