"""Training that solves for all users given the items, and then for all items given the users."""

from functools import partial

import numpy as np

from ritz.storage.models.ratings import Shard
from ritz.storage.sources import Array
from ritz.tasks.cf.shards import Work, map_shards
from ritz.tasks.cf.solving import Prior, solve
from ritz.tasks.cf.trainer import SIDES, Figures, Problem, Trainer
from ritz.tasks.cf.vectors import ITEMS, SINGLE, USERS, Layout, sum_of_squares
from ritz.tasks.execution.site import Site


class Als(Trainer):
    cold_epochs, warm_epochs = 10, 3

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, 0.1)
        self._ratings = problem.ratings, problem.by_item()

    def step(self, epoch: int) -> Figures:
        squares = 0.0
        for side, name in enumerate(SIDES):
            shards, (work, other, own) = self._ratings[side].shards, self._half_step(side)
            results = map_shards(self.problem.team, f"cf-{name}", work, shards, [other], own)
            for shard, (vectors, errors) in zip(shards, results, strict=True):
                self.state[name][shard.start : shard.stop] = vectors
                squares += errors
        return self.learn_noise((squares / self.problem.ratings.size) ** 0.5)

    def _half_step(self, side: int) -> tuple[Work, Array, tuple[Array, ...]]:
        """What solves a shard, the other side's vectors, and any arrays to cut by row."""
        related = self.problem.relatedness if side == ITEMS else None
        springs = related.springs(self.state["items"][:, : self.layout.k]) if related else ()
        work = partial(_solve_shard, self.layout, side, self.prior(side))
        return work, self.state[SIDES[1 - side]], springs


def _solve_shard(
    layout: Layout,
    side: int,
    prior: Prior,
    site: Site,
    shard: Shard,
    other: Array,
    pulls: Array | None = None,
    stiffness: Array | float = 0.0,
) -> tuple[Array, float]:
    rows = shard.load()
    if pulls is not None:
        prior = prior._replace(pulls=np.eye(layout.k, layout.width, dtype=SINGLE))
    vectors = solve(rows, side, other, layout, prior, pulls, stiffness=stiffness)
    errors = sum_of_squares(layout.residuals(rows, vectors, other)) if side == USERS else 0.0
    return vectors, errors
