"""The default method: Lanczos in the cheapest precision that is measured to meet the contract."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ritz.storage.errors import ConvergenceError
from ritz.storage.progress import Advance
from ritz.tasks.accuracy import Triplets
from ritz.tasks.certify import Certifier
from ritz.tasks.checkpoint import Checkpoints, Progress
from ritz.tasks.lanczos import Krylov, Lanczos, NeedsMorePrecision
from ritz.tasks.operator import MatrixOperator
from ritz.tasks.orthogonal import Noise
from ritz.tasks.plan import Machines, Plan, Size, make_plan
from ritz.tasks.space import Space
from ritz.tasks.team import Team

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
) -> tuple[Triplets, Plan]:
    resumed = checkpoints.load()
    noise = Noise(settings.seed)
    if resumed:
        operator.passes, noise.drawn = resumed.passes, resumed.drawn
    shortfall = np.inf
    for attempt, (dtype, aim) in enumerate(attempts(settings.tol)):
        if resumed and attempt < resumed.attempt:
            continue
        plan = make_plan(size, settings.k, dtype, machines, resumed.width if resumed else None)
        space = Space(team, size.columns, plan.width, dtype, plan.sharded)

        def after_step(state: Krylov, attempt: int = attempt, plan: Plan = plan) -> None:
            advance(1, f"residual {state.last_excess:.3g} x target" if state.last_check else "")
            if operator.passes >= settings.max_passes:
                checkpoints.discard()
                raise ConvergenceError(
                    f"no convergence to tol={settings.tol:g} in {operator.passes} passes; "
                    "loosen `tol`, or raise `max_passes`"
                )
            if checkpoints.due():
                checkpoints.save(Progress(attempt, plan.width, operator.passes, noise.drawn, state))

        operator.threads = plan.threads
        lanczos = Lanczos(operator, space, settings.k, aim, plan.basis_limit, noise, after_step)
        state, resumed = (
            resumed.krylov if resumed and resumed.width == plan.width else Krylov(),
            None,
        )
        try:
            right, squares = lanczos.run(state)
        except NeedsMorePrecision:
            continue
        finally:
            del state
            team.end_phase()

        operator.threads = plan.final_threads
        certifier, values = Certifier(operator, space, plan.group), np.sqrt(squares)
        # Dividing by σ magnifies the rounding in AᵀA by the square of σ₁/σ.
        divisible = np.finfo(dtype).eps * squares[0] * 20 < aim * squares[-1]
        if squares[-1] > 0 and (dtype == np.float32 or divisible):
            triplets = certifier.by_division(right, values)
        elif dtype == np.float64:
            triplets = certifier.by_factoring(right, noise)
        else:
            continue
        team.end_phase()
        if (shortfall := triplets.shortfall(settings.tol)) <= 1:
            return triplets, plan
        del triplets, right
    checkpoints.discard()
    raise ConvergenceError(
        f"rounding errors left the result {shortfall:.1f} times short of tol={settings.tol:g}; "
        "loosen `tol`"
    )
