"""What every way of training is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ritz.storage.models.ratings import Ratings
from ritz.storage.sources import Array
from ritz.tasks.cf.relatedness import Relatedness
from ritz.tasks.cf.solving import Prior
from ritz.tasks.cf.vectors import ITEMS, USERS, Layout
from ritz.tasks.execution.team import Team

Figures: TypeAlias = dict[str, float]

SIDES = ("users", "items")
BIAS_RIDGE = 3.0

_PENALTY = 0.62


class WarmStart(NamedTuple):
    """An earlier model's, for users and for items. The vectors are in these ratings' order."""

    vectors: tuple[Array, Array]
    priors: tuple[Prior, Prior]


@dataclass(frozen=True)
class Problem:
    """Settings that are None take the method's default."""

    team: Team
    ratings: Ratings
    by_item: Callable[[], Ratings]
    layout: Layout
    seed: int
    epochs: int | None
    penalty: float | None
    step: float | None
    confidence: float | None
    features: tuple[Array, Array] | None
    """What is known of each user and each item apart from the values of their ratings."""
    relatedness: Relatedness | None
    warm: WarmStart | None

    def counts(self, side: int) -> Array:
        return self.ratings.column_counts if side else self.ratings.counts

    @cached_property
    def typical_counts(self) -> Array:
        """The geometric means, over the ratings, of how many their user and their item have."""
        both = map(self.counts, (USERS, ITEMS))
        return np.exp([np.average(np.log(counts.clip(1)), weights=counts) for counts in both])

    def ridge_prior(self, side: int, level: float = 1.0) -> Prior:
        """A row of n ratings is penalized by a multiple of √n.

        Noise of deviation `level` gives factors of strength level·(1/√m + 1/√n) to users of m
        ratings and items of n, so a penalty that is some share of that suits any density.
        """
        noise = (self.typical_counts**-0.5).sum()
        share = _PENALTY * level if self.penalty is None else self.penalty
        diagonal = np.where(np.arange(self.layout.width) < self.layout.k, 0, BIAS_RIDGE)
        ridge = float(share * noise * self.typical_counts[side] ** 0.5)
        return Prior(np.diag(diagonal), ridge=ridge, power=0.5)


class Trainer(ABC):
    """`state` is all that a checkpoint needs. Its "users" and "items" are the model's vectors."""

    cold_epochs: int
    warm_epochs: int
    resident = False
    """Whether workers hold the users' vectors from one epoch to the next."""

    def __init__(self, problem: Problem, spread: float) -> None:
        self.problem, self.layout = problem, problem.layout
        self.epochs = problem.epochs or (self.warm_epochs if problem.warm else self.cold_epochs)
        self.state: dict[str, Any] = {"finished": False, "level": 0.8}
        """The level is the deviation of the noise, as far as it is known."""
        if problem.warm:
            self.state["users"], self.state["items"] = problem.warm.vectors
            if ridge := problem.warm.priors[USERS].ridge:
                self.state["level"] = ridge / problem.ridge_prior(USERS).ridge
        else:
            users, items = problem.ratings.shape
            self.state["users"] = self.layout.blank(USERS, users)
            self.state["items"] = self.layout.random(ITEMS, items, spread, problem.seed)

    @abstractmethod
    def step(self, epoch: int) -> Figures:
        """One pass over the ratings. The figures are in standard deviations of the ratings."""

    def gather(self) -> None:  # noqa: B027
        """Bring `state` up to date with what the workers hold."""

    def priors(self) -> tuple[Prior, Prior]:
        """For folding in users and items later."""
        return self.prior(USERS), self.prior(ITEMS)

    def prior(self, side: int) -> Prior:
        return self.problem.ridge_prior(side, self.state["level"])

    def learn_noise(self, rmse: float) -> Figures:
        """The training error is too low, and more so the lower the penalty. A root tempers that."""
        self.state["level"] = min(max(rmse, 0.01) ** 0.6, 1.0)
        return {"rmse": rmse}


class WorkLost(Exception):
    """A worker has gone, with vectors that it had changed since the last `gather`."""
