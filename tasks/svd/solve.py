"""The exact methods, in the cheapest precision that is measured to meet the contract."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ritz.storage.errors import ConvergenceError
from ritz.storage.progress import Advance
from ritz.tasks.execution.panels import Panel
from ritz.tasks.execution.team import Team
from ritz.tasks.svd.accuracy import Triplets
from ritz.tasks.svd.band import Search, Watch
from ritz.tasks.svd.certify import Certifier
from ritz.tasks.svd.checkpoint import Checkpoints, Progress
from ritz.tasks.svd.lanczos import MARGIN, Krylov, Lanczos, NeedsMorePrecision
from ritz.tasks.svd.operator import MatrixOperator
from ritz.tasks.svd.orthogonal import Noise
from ritz.tasks.svd.plan import Machines, Plan, Size, make_plan
from ritz.tasks.svd.power import power
from ritz.tasks.svd.refine import refine
from ritz.tasks.svd.space import Space

Start: TypeAlias = Callable[[Space], list[Panel]]
"""Gives vectors that lie near the wanted ones."""

_LOOSEST_TOL = 1e-2
"""Above this, small residuals no longer show that the values are the largest."""

_SINGLE_TOL = 5e-6
"""The tightest tolerance that float32 is tried for."""


@dataclass(frozen=True)
class Settings:
    k: int
    tol: float
    seed: int
    max_passes: int
    method: str = "lanczos"
    passes: int | None = None
    samples: int | None = None


def attempts(tol: float) -> list[tuple[np.dtype[Any], float]]:
    """The precisions to try in turn, each with the tolerance to aim for."""
    aim = min(tol, _LOOSEST_TOL)
    single = [(np.dtype(np.float32), aim)] if tol >= _SINGLE_TOL else []
    return [*single, (np.dtype(np.float64), aim), (np.dtype(np.float64), aim / 1000)]


def solve(
    operator: MatrixOperator,
    team: Team,
    size: Size,
    machines: Machines,
    settings: Settings,
    checkpoints: Checkpoints,
    advance: Advance,
    watch: Watch = lambda residual: None,
    start: Start | None = None,
) -> tuple[Triplets, Plan]:
    resumed = checkpoints.load()
    noise = Noise(settings.seed)
    if resumed:
        operator.passes, noise.drawn, start = resumed.passes, resumed.drawn, None

    def after_pass(residual: float | None) -> None:
        advance(1, "" if residual is None else f"residual {residual:.2g}")
        watch(residual)
        if operator.passes >= settings.max_passes:
            checkpoints.discard()
            raise ConvergenceError(
                f"no convergence to tol={settings.tol:g} in {operator.passes} passes; "
                "loosen `tol`, or raise `max_passes`"
            )

    shortfall, tries = np.inf, attempts(settings.tol)
    for attempt, (dtype, aim) in enumerate(tries):
        if resumed and attempt < resumed.attempt:
            continue
        plan = make_plan(size, settings.k, dtype, machines, resumed.width if resumed else None)
        space = Space(team, size.columns, plan.width, dtype, plan.sharded)
        search = Search(operator, space, plan, settings.k, aim, noise, after_pass)
        state = resumed.krylov if resumed and resumed.width == plan.width else Krylov()
        resumed, start = None, start if attempt + 1 < len(tries) else None
        operator.threads = plan.final_threads if start else plan.threads
        operator.most_panels = plan.most_panels
        try:
            found = refine(search, start(space)) if start else None
            if found is None:
                start, lanczos = None, _lanczos(search, attempt, checkpoints)
                found = power(search) if settings.method == "power" else lanczos.run(state)
        except NeedsMorePrecision:
            continue
        finally:
            del state
            team.end_phase()

        operator.threads = plan.final_threads
        certifier = Certifier(operator, space, plan.most_panels if start else plan.group)
        triplets = certifier.certify(*found, aim, noise)
        team.end_phase()
        if triplets:
            triplets = replace(triplets, removed=operator.removed)
            if (shortfall := triplets.shortfall(settings.tol)) <= 1:
                return triplets, plan
        del triplets, found
    checkpoints.discard()
    raise ConvergenceError(
        f"rounding errors left the result {shortfall:.1f} times short of tol={settings.tol:g}; "
        "loosen `tol`"
    )


def _lanczos(search: Search, attempt: int, checkpoints: Checkpoints) -> Lanczos:
    operator, plan, noise = search.operator, search.plan, search.noise

    def after_step(state: Krylov) -> None:
        checked = state.steps and state.last_check == state.steps
        search.watch(state.last_excess * search.tol * MARGIN if checked else None)
        if checkpoints.due():
            counts = search.k, attempt, plan.width, operator.passes, noise.drawn
            checkpoints.save(Progress(*counts, state))

    return Lanczos(
        operator, search.space, search.k, search.tol, plan.basis_limit, noise, after_step
    )
