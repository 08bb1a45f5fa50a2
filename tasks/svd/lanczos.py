"""Block Lanczos with thick restart and locking, for the largest eigenpairs of AᵀA.

θ are the Ritz values, estimates of σ². The work goes in stages. Each starts from random vectors,
on AᵀA with the vectors locked so far projected out, and ends by locking what it has found. One
stage is usual. More follow when

- the values span so many decades that rounding in the largest hides the smallest, or
- a bunch of values fills the block, since a block finds no more copies of a value than it is wide.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ritz.storage.sources import Array
from ritz.tasks.execution.panels import Panel, count_columns
from ritz.tasks.svd.accuracy import FLOOR
from ritz.tasks.svd.operator import Operator
from ritz.tasks.svd.orthogonal import Noise, extend
from ritz.tasks.svd.space import Space

MARGIN = 0.7
"""The share of the tolerance that an iteration aims for."""

_FEWEST_STEPS = 6
"""A lone value just above a flat spectrum takes a few steps to show at all."""

_GRACE_STEPS = 4
"""A restart costs several steps, so a basis this close to converging may outgrow its limit."""

STAGE_SPAN = 1e3
"""The ratio of largest to smallest θ that a stage locks when it cannot reach them all."""

_BUNCH = 30
"""Ritz values within this many residuals of each other may stand for more than they are."""

_PATIENCE = 200
"""After each so many steps of a stage, its basis may hold as many more vectors."""

_GROWN_LIMIT = 960
"""The eigenproblem of a basis this large still fits in the memory allowed for the libraries."""

_PLATEAU_STEPS = 64
"""How long a stage may go on looking for a lone value just above a plateau."""


class NeedsMorePrecision(Exception):
    """The wanted values span more than float32 can resolve."""


@dataclass
class Krylov:
    """All that the iteration knows between steps, and so all that a checkpoint holds.

    With Q the `basis`, AᵀA·Q = Q·`projection` + `block`·`coupling` on the rest of the space.
    """

    locked: list[Panel] = field(default_factory=list)
    locked_values: Array = field(default_factory=lambda: np.empty(0))
    basis: list[Panel] = field(default_factory=list)
    block: list[Panel] = field(default_factory=list)
    """The panel to multiply next; none before a stage starts, or once the space is used up."""
    projection: Array = field(default_factory=lambda: np.empty((0, 0)))
    coupling: Array = field(default_factory=lambda: np.empty((0, 0)))
    """Only the columns of the basis's last panel: the others are zero."""
    recent: int = 0
    """How many of the last basis panels the next product will lie along."""
    steps: int = 0
    next_check: int = 0
    last_check: int = 0
    last_excess: float = 0.0


@dataclass(frozen=True)
class _Ritz:
    values: Array
    vectors: Array
    residuals: Array
    wanted: int
    """How many to lock. They are the leading ones."""
    excess: float
    """The worst wanted residual, as a multiple of what is allowed."""
    final: bool
    """Whether nothing above the k-th value can be left after locking these."""


@dataclass(frozen=True)
class Lanczos:
    operator: Operator
    space: Space
    k: int
    tol: float
    basis_limit: int
    noise: Noise
    after_step: Callable[[Krylov], None]

    def run(self, state: Krylov) -> tuple[list[Panel], Array]:
        """Return the k leading eigenvectors and eigenvalues."""
        while True:
            self._step(state)
            limit = self._limit(state)
            full = len(state.projection) >= limit and self._restart_saves_room(state)
            if full or not state.block or state.steps >= state.next_check:
                ritz = self._rayleigh_ritz(state)
                if not state.block or (ritz.excess <= 1 and state.steps >= _FEWEST_STEPS):
                    state = self._lock(state, ritz)
                    if ritz.final:
                        return state.locked, state.locked_values
                else:
                    remaining = self._schedule_check(state, ritz.excess)
                    spare = (limit - len(state.projection)) / self.space.width
                    if full and remaining > spare + _GRACE_STEPS:
                        self._restart(state, ritz)
            self.after_step(state)

    def _step(self, state: Krylov) -> None:
        space, noise = self.space, self.noise.within(self.space)
        if not state.block:
            start = extend(space, state.locked, noise(space.width), len(state.locked), noise)
            state.block = [start.panel] if start.panel else []
            missing = max(self.k - len(state.locked_values), 1)
            state.next_check = max(_FEWEST_STEPS, 2 * missing // space.width)
        state.basis += state.block
        state.recent += 1
        slack = slack_for(space, self.tol)
        product = self.operator.gram(state.block.pop())
        panel, overlap, state.coupling = extend(
            space, state.locked + state.basis, product, state.recent, noise, slack
        )
        state.block, state.recent = [panel] if panel else [], 1
        size, columns = count_columns(state.basis), overlap.shape[1]
        projection = np.zeros((size, size))  # Its upper triangle is all that is read.
        projection[:-columns, :-columns] = state.projection
        projection[:, -columns:] = overlap[-size:]
        state.projection = projection
        state.steps += 1

    def _rayleigh_ritz(self, state: Krylov) -> _Ritz:
        values, vectors = np.linalg.eigh(state.projection, "U")
        values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1]
        residuals = np.linalg.norm(state.coupling @ vectors[-state.coupling.shape[1] :], axis=0)
        merged = np.sort(np.concatenate([state.locked_values, values]))[::-1]
        cutoff = merged[self.k - 1] if len(merged) >= self.k else 0.0
        # At least one: it shows that nothing above the cutoff is left.
        wanted = int(np.clip((values > cutoff).sum(), 1, self.k))
        wanted = max(wanted, self.k - int((state.locked_values >= cutoff).sum()))
        wanted = min(wanted, len(values))

        allowed = allowed_residuals(np.maximum(values[:wanted], cutoff), merged[0], self.tol)
        rounding = rounding_in(self.space, merged[0], values[0])
        hidden = hidden_by(rounding, allowed, self.space)
        final = len(merged) >= self.k
        if hidden.any() and self.space.dtype == np.float64:
            # What is locked now must be exact, or it would leak into the far smaller rest.
            reach = int((values[:wanted] * STAGE_SPAN >= values[0]).sum())
            wanted, allowed, final = reach, np.full(reach, rounding), final and reach == wanted
        elif (hidden & (residuals[:wanted] <= np.maximum(values[:wanted] / 20, rounding))).any():
            raise NeedsMorePrecision

        excess = float((residuals[:wanted] / np.maximum(allowed, 1e-300)).max())
        if final and state.block and excess <= 1:
            errors = residuals[:wanted] + rounding
            final = not bunched(values[:wanted], errors, cutoff, self.space.width, self.tol)
            plateau = np.abs(values - values[wanted - 1]) <= allowed[-1]
            if final and plateau.sum() >= self.space.width and state.steps < _PLATEAU_STEPS:
                # A vector that hides among a plateau's adds only its small share to a residual.
                strict = max(allowed[-1] * np.sqrt(self.space.width / self.space.rows), rounding)
                excess = max(excess, float(residuals[plateau].max() / max(strict, 1e-300)))
        return _Ritz(values, vectors, residuals, wanted, excess, final)

    def _lock(self, state: Krylov, ritz: _Ritz) -> Krylov:
        """Merge the stage's findings with the locked vectors, and keep the k largest."""
        held = len(state.locked_values)
        values = np.concatenate([state.locked_values, ritz.values[: ritz.wanted]])
        weights = np.zeros((held + len(ritz.vectors), len(values)))
        weights[:held, :held], weights[held:, held:] = np.eye(held), ritz.vectors[:, : ritz.wanted]
        order = np.argsort(-values, kind="stable")[: self.k]
        panels = state.locked + state.basis
        state.locked, state.basis, state.block = [], [], []  # The caller may still hold `state`.
        return Krylov(self.space.mix(panels, weights[:, order]), values[order])

    def _limit(self, state: Krylov) -> int:
        """A bunch that restarts cut in two barely converges, so a slow stage gets more room."""
        grown = self.basis_limit + state.steps // _PATIENCE * _PATIENCE
        return max(self.basis_limit, min(grown, _GROWN_LIMIT))

    def _restart_saves_room(self, state: Krylov) -> bool:
        """Close to filling the space, going on to the end is both exact and cheaper."""
        used = len(state.locked_values) + len(state.projection)
        return used + 2 * self.space.width < self.space.rows

    def _restart(self, state: Krylov, ritz: _Ritz) -> None:
        keep = kept_at_restart(
            max(self.k - len(state.locked_values), ritz.wanted),
            self._limit(state),
            self.space.width,
        )
        state.basis = self.space.mix(state.basis, ritz.vectors[:, :keep])
        state.projection = np.diag(ritz.values[:keep])
        state.recent = len(state.basis)

    def _schedule_check(self, state: Krylov, excess: float) -> float:
        """Skip the eigenproblems that cannot yet show convergence, where they would cost much.

        Return about how many steps are left.
        """
        remaining = np.inf
        size, space = len(state.projection), self.space
        step_cost = self.operator.work * space.width / 8 + space.rows * size * space.width / 20
        check_cost = size**3 / 5 + 50 * size**2
        gap = np.sqrt(check_cost / (step_cost + 2e5) * 4)
        if 1 < excess < state.last_excess:
            rate = np.log(state.last_excess / excess) / (state.steps - state.last_check)
            remaining = np.log(excess) / rate
            # Convergence speeds up as it goes, so the estimate runs long.
            gap = min(remaining * 0.7 + 0.5, state.steps / 4 + gap)
        state.next_check = state.steps + max(int(gap), 1)
        state.last_check, state.last_excess = state.steps, excess
        return float(remaining)


def allowed_residuals(values: Array, largest: float, tol: float) -> Array:
    """Residuals of AᵀA are σ times those of the triplets. A share is left for rounding."""
    sigma, floor = np.sqrt(values), FLOOR * np.sqrt(largest) / 10
    allowed: Array = np.maximum(sigma, floor) * np.maximum(tol * sigma, floor) * MARGIN
    return allowed


def slack_for(space: Space, tol: float) -> float:
    """The overlap between basis vectors that is not worth removing."""
    return min(32 * _eps(space), tol / 25)


def rounding_in(space: Space, largest: float, largest_unlocked: float) -> float:
    """The error in a product with AᵀA."""
    return float(_eps(space) * np.sqrt(largest * largest_unlocked))


def hidden_by(rounding: float, allowed: Array, space: Space) -> Array:
    """Which of the allowed residuals this precision cannot reach."""
    return allowed < (4 * rounding if space.dtype == np.float64 else rounding / 2)


def bunched(values: Array, errors: Array, cutoff: float, width: int, tol: float) -> bool:
    """Whether `width` values above the cutoff may be copies of one, and so hide further copies."""
    if len(values) < width:
        return False
    first, last = values[: len(values) - width + 1], values[width - 1 :]
    error = np.lib.stride_tricks.sliding_window_view(errors, width).max(axis=1)
    matters = first > cutoff * (1 + tol) + FLOOR**2 * values[0]
    return bool((matters & (first - last <= _BUNCH * error)).any())


def _eps(space: Space) -> float:
    return 2.0**-23 if space.dtype == np.float32 else 2.0**-52


def basis_limit(k: int, width: int, rows: int) -> int:
    """How many vectors the basis grows to before a restart.

    A larger basis saves passes, but with short vectors its eigenproblem is the main cost.
    """
    steps = 12 if rows > 8192 else 6
    return -(-max(5 * k // 2, k + steps * width) // width) * width


def kept_at_restart(wanted: int, limit: int, width: int) -> int:
    return -(-(wanted + (limit - wanted) // 4) // width) * width
