"""Training that draws all users given the items, and then all items given the users."""

from functools import partial
from typing import Any

import numpy as np

from ritz.storage.models.ratings import Shard
from ritz.storage.sources import Array
from ritz.tasks.cf.shards import map_shards
from ritz.tasks.cf.solving import Prior, solve
from ritz.tasks.cf.trainer import SIDES, Figures, Problem, Trainer
from ritz.tasks.cf.vectors import (
    ITEMS,
    SINGLE,
    USERS,
    Layout,
    aligned,
    sum_of_squares,
    zeros,
)
from ritz.tasks.execution.site import Site

_SPREAD = 0.2
"""Of factors at the start. The sampler is slow to leave a narrower prior."""


class Gibbs(Trainer):
    """Bayesian factorization. The model is the average of the rows' conditional means.

    Column f of a row with features z is normal, with mean z·B[:, f] and precision λ[f]. B[j, f] is
    normal with precision γ[j]·λ[f]. B, λ, γ and the noise are all drawn, so nothing is tuned.
    """

    cold_epochs, warm_epochs = 80, 12

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, _SPREAD)
        assert problem.features
        self._ratings, self._features = (problem.ratings, problem.by_item()), problem.features
        self._grams = [(z.T @ z).astype(float) for z in self._features]
        # The first draws are from a prior that has not learned yet, unless the start is warm.
        self._burn_in = min(self.epochs // 4, 1 if problem.warm else 10)
        self.state["noise"] = 0.6
        for side, name in enumerate(SIDES):
            draws, precisions = self._first_draws(side)
            features, width = len(self._grams[side]), self.layout.width
            self.state |= {
                f"{name}-draws": draws,
                f"{name}-precisions": precisions,
                f"{name}-shrinkage": np.full(features, 30.0),
                f"{name}-moments": _moments(self._features[side], draws),
                f"{name}-prior": np.zeros((width, width)),
                f"{name}-pulls": np.zeros((features, width)),
            }

    def step(self, epoch: int) -> Figures:
        size, seed = self.problem.ratings.size, self.problem.seed
        squares = self._draw_side(USERS, epoch)
        gamma = np.random.default_rng([seed, epoch, USERS, 0, 1]).gamma((size + 1) / 2, 2)
        self.state["noise"] = max((squares + 1) / gamma, 1e-4)
        self._draw_side(ITEMS, epoch)
        return {"rmse": (squares / size) ** 0.5}

    def priors(self) -> tuple[Prior, Prior]:
        users, items = (
            Prior(self.state[f"{name}-prior"], self.state[f"{name}-pulls"].astype(SINGLE))
            for name in SIDES
        )
        return users, items

    def _first_draws(self, side: int) -> tuple[Array, Array]:
        """The vectors to start from, and their columns' precisions."""
        problem, free = self.problem, self.layout.free(side)
        draws = aligned(self.state[SIDES[side]])
        if not problem.warm:
            return draws, np.where(free < self.layout.k, _SPREAD**-2, 5.0)
        diagonal = problem.warm.priors[side].precision.diagonal().astype(float)
        self.state["noise"] = float(diagonal[self.layout.one(side)])
        precisions = diagonal[free] / self.state["noise"]
        # Averages lack the spread of draws, and the other side would overfit to them.
        spreads = (precisions + problem.counts(side)[:, None] / 10) ** -0.5
        noise = np.random.default_rng([problem.seed, side, 2]).standard_normal(spreads.shape)
        draws[:, free] += spreads * noise
        return draws, precisions

    def _draw_side(self, side: int, epoch: int) -> float:
        """Draw a side's prior and vectors, and average them in. Return the squared errors."""
        state, name, seed = self.state, SIDES[side], (self.problem.seed, epoch, side)
        share = np.float32(1 / max(epoch + 1 - self._burn_in, 1))
        prior = self._draw_prior(side, epoch, np.random.default_rng(seed))
        state[f"{name}-prior"] += share * (prior.precision - state[f"{name}-prior"])
        state[f"{name}-pulls"] += share * (prior.pulls - state[f"{name}-pulls"])

        shards, other = self._ratings[side].shards, state[f"{SIDES[1 - side]}-draws"]
        work = partial(_draw_shard, self.layout, side, prior, state["noise"], share, seed)
        own = self._features[side], state[name]
        results = map_shards(self.problem.team, f"cf-{name}", work, shards, [other], own)
        state[f"{name}-moments"], squares = 0.0, 0.0
        for shard, (means, draws, moments, errors) in zip(shards, results, strict=True):
            state[name][shard.start : shard.stop] = means
            state[f"{name}-draws"][shard.start : shard.stop] = draws
            state[f"{name}-moments"] += moments
            squares += errors
        return squares

    def _draw_prior(self, side: int, epoch: int, random: np.random.Generator) -> Prior:
        state, name, free = self.state, SIDES[side], self.layout.free(side)
        moments = state[f"{name}-moments"][:, free]
        cross, squares = moments[:-1], moments[-1]
        gram = self._grams[side] + np.diag(state[f"{name}-shrinkage"])
        slopes = np.linalg.solve(gram, cross)
        if epoch:  # The starting vectors are not draws, and their spread would mislead.
            unexplained = (squares - (cross * slopes).sum(0)).clip(0)
            rows = len(state[name])
            state[f"{name}-precisions"] = random.gamma((rows + 2) / 2, 2 / (unexplained + 0.1))
        precisions = state[f"{name}-precisions"]
        noise = random.standard_normal(slopes.shape) / precisions**0.5
        slopes += np.linalg.solve(np.linalg.cholesky(gram).T, noise)
        spreads = slopes**2 @ precisions
        state[f"{name}-shrinkage"] = random.gamma((len(free) + 1) / 2, 2 / (spreads + 0.03))

        # No solve reads the entry of the constant column, so a warm start finds the noise there.
        diagonal = np.full(self.layout.width, state["noise"])
        pulls = np.zeros((len(gram), self.layout.width), SINGLE)
        diagonal[free] = precisions * state["noise"]
        pulls[:, free] = slopes * diagonal[free]
        return Prior(np.diag(diagonal), pulls)


def _draw_shard(
    layout: Layout,
    side: int,
    prior: Prior,
    noise: float,
    share: Any,
    seed: tuple[int, ...],
    site: Site,
    shard: Shard,
    other: Array,
    features: Array,
    averages: Array,
) -> tuple[Array, Array, Array, float]:
    """The rows' new averages, their draws, the draws' moments and the squared errors."""
    rows, draws = shard.load(), zeros(*averages.shape)
    np.random.default_rng([*seed, shard.stop]).standard_normal(dtype=SINGLE, out=draws)
    draws *= np.float32(noise**0.5)
    draws[:, layout.size :] = 0
    means = solve(rows, side, other, layout, prior, features, draws)
    means -= averages
    means *= share
    means += averages
    errors = sum_of_squares(layout.residuals(rows, draws, other)) if side == USERS else 0.0
    return means, draws, _moments(features, draws), errors


def _moments(features: Array, draws: Array) -> Array:
    """featuresᵀ·draws, and then a row of each column's sum of squares."""
    return np.vstack([features.T @ draws, np.einsum("ij,ij->j", draws, draws)], dtype=float)
