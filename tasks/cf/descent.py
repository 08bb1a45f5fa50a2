"""Training by gradient descent: stochastic, one factor at a time, or on the whole gradient."""

from functools import partial

import numpy as np

from ritz.storage.errors import ConvergenceError
from ritz.storage.models.ratings import Shard
from ritz.storage.sources import Array
from ritz.tasks.cf.shards import map_in_waves
from ritz.tasks.cf.strata import Move, Strata
from ritz.tasks.cf.trainer import BIAS_RIDGE, Figures, Problem, Trainer
from ritz.tasks.cf.vectors import (
    ITEMS,
    SINGLE,
    USERS,
    Layout,
    product,
    sum_of_squares,
    transposed_product,
    zeros,
)
from ritz.tasks.execution.site import Site

_STEP = 0.04
_HELD_OUT = 0.05
_MOST_HELD_OUT = 200_000
_FEWEST_HELD_OUT = 200
_LEAST_GAIN = 5e-4
_COLDEST = 0.1


class Sgd(Trainer):
    """The step halves whenever a held-out sample stops gaining. The last pass learns it too."""

    cold_epochs, warm_epochs = 60, 4

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, 0.5 / max(problem.layout.k, 4) ** 0.5)
        self._strata = Strata(problem, self._held_out())
        self.resident = bool(problem.team.workers)
        self.state |= {"heat": 0.5 if problem.warm else 1.0, "best": np.inf}

    def step(self, epoch: int) -> Figures:
        state, held_out = self.state, self._strata.held_out
        last = state["heat"] < _COLDEST or epoch == self.epochs - 1
        heat = min(state["heat"], 2 * (1 - (epoch + 0.5) / self.epochs))
        validating = bool(held_out) and not last
        restraint = 1.0
        if self.problem.epochs and not self.problem.warm:
            # With few epochs the factors must grow fast: longer steps, and at first less penalty.
            heat *= min(max(20 / self.epochs, 1) ** 0.7, 2)
            restraint = min((epoch + 1) / min(0.3 * self.epochs, 6), 1)
        squares = self._sweep(epoch, heat, np.arange(self.layout.k), validating, restraint)
        figures = {
            "rmse": (squares[0] / (self.problem.ratings.size - held_out * validating)) ** 0.5
        }
        if validating:
            figures["validation_rmse"] = error = (squares[1] / held_out) ** 0.5
            if error > state["best"] * (1 - _LEAST_GAIN) and epoch > 5:
                state["heat"] /= 2
            state["best"] = state["level"] = min(state["best"], error)
        state["finished"] = last
        return figures

    def gather(self) -> None:
        self._strata.gather(self.state["users"])

    def _held_out(self) -> float:
        size = self.problem.ratings.size
        too_few = size * _HELD_OUT < _FEWEST_HELD_OUT
        return 0 if self.problem.warm or too_few else min(_HELD_OUT, _MOST_HELD_OUT / size)

    def _sweep(
        self, epoch: int, heat: float, factors: Array, validating: bool, restraint: float = 1.0
    ) -> Array:
        layout, problem, items = self.layout, self.problem, self.state["items"]
        columns = zeros(3, layout.width)
        columns[:, factors] = 1
        columns[2] *= restraint * self.prior(USERS).ridge / problem.ridge_prior(USERS).ridge
        for side in (USERS, ITEMS):
            columns[[side, 2], layout.bias(side)] = 1, 0.3
        step = problem.step or _STEP
        move = Move(step * heat, columns, validating)
        squares = self._strata.sweep(self.state["users"], items, move, epoch)
        check_finite(squares.sum() + items.sum(), step)
        if problem.relatedness:
            problem.relatedness.relax(items[:, : layout.k], problem.counts(ITEMS) + 1 / move.step)
        return squares


class Stagewise(Sgd):
    """Each factor is trained for `epochs` passes on what the earlier ones left, and then frozen."""

    cold_epochs, warm_epochs = 12, 2

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._each, self.epochs = self.epochs, self.epochs * self.layout.k

    def step(self, epoch: int) -> Figures:
        factor, done = divmod(epoch, self._each)
        heat = 2 * (1 - (done + 0.5) / self._each)
        squares = self._sweep(epoch, heat, np.array([factor]), validating=False)
        return self.learn_noise((squares[0] / self.problem.ratings.size) ** 0.5)

    def _held_out(self) -> float:
        return 0


class Batch(Trainer):
    """Each row moves by its mean gradient. The step grows while the loss falls, and else halves."""

    cold_epochs, warm_epochs = 200, 30

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, 0.1)
        self.state |= {"step": problem.step or 0.3, "loss": np.inf}

    def step(self, epoch: int) -> Figures:
        state, layout, problem = self.state, self.layout, self.problem
        vectors = state["users"], state["items"]
        slopes, squares = [np.empty_like(vectors[USERS]), np.zeros_like(vectors[ITEMS])], 0.0
        work, shards = partial(_gradient, layout), problem.ratings.shards
        results = map_in_waves(problem.team, "cf-gradient", work, shards, *vectors[::-1])
        for shard, (users, items, errors) in zip(shards, results, strict=True):
            slopes[USERS][shard.start : shard.stop] = users
            slopes[ITEMS] += items
            squares += errors
        check_finite(squares, state["step"])

        loss, moves = squares, []
        for side, own in enumerate(vectors):
            free, prior = layout.free(side), self.prior(side)
            counts = problem.counts(side)[:, None]
            ridges = np.where(free < layout.k, prior.ridge * counts**prior.power, BIAS_RIDGE)
            loss += float((ridges * own[:, free] ** 2).sum())
            moves.append((slopes[side][:, free] - ridges * own[:, free]) / (counts + ridges + 1))
        state["step"] *= 1.05 if loss < state["loss"] * 1.001 else 0.5
        state["loss"] = loss
        for side, own in enumerate(vectors):
            own[:, layout.free(side)] += (state["step"] * moves[side]).astype(SINGLE)
        if problem.relatedness:
            stiffness = (problem.counts(ITEMS) + 1) / state["step"]
            problem.relatedness.relax(vectors[ITEMS][:, : layout.k], stiffness)
        return self.learn_noise((squares / problem.ratings.size) ** 0.5)


def check_finite(figure: float, step: float) -> None:
    if not abs(figure) < 1e15:
        raise ConvergenceError(
            f"training diverged at step={step:g}; lower `step`, or use the default method, "
            "which has none"
        )


def _gradient(
    layout: Layout, site: Site, shard: Shard, items: Array, users: Array
) -> tuple[Array, Array, float]:
    rows = shard.load()
    residuals = layout.residuals(rows, users, items)
    by_item = transposed_product(rows, residuals, users, len(items))
    return product(rows, residuals, items), by_item, sum_of_squares(residuals)
