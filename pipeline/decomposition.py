"""One SVD: preparing the matrix, running the method, and delivering the result."""

import time
import warnings
import weakref
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ritz.pipeline.result import SVD, Report, seal_result
from ritz.pipeline.session import Session
from ritz.pipeline.warm_start import KnownVectors
from ritz.storage.display import format_bytes
from ritz.storage.errors import ConvergenceError, InputError, MemoryBudgetError
from ritz.storage.folders import Folder
from ritz.storage.labels import LABEL_BYTES
from ritz.storage.matrices.ingest import PARTITION_ENTRIES
from ritz.storage.matrices.matrix import Matrix, MemoryMatrix, StoredMatrix
from ritz.storage.progress import progress
from ritz.storage.scratch import Scratch
from ritz.storage.sources import Array
from ritz.storage.store import digest, open_store
from ritz.tasks.execution import events
from ritz.tasks.execution.memory import LIBRARY_BYTES
from ritz.tasks.execution.team import Team
from ritz.tasks.execution.threads import single_threaded_blas
from ritz.tasks.svd import approximate
from ritz.tasks.svd.accuracy import Triplets
from ritz.tasks.svd.checkpoint import Checkpoints
from ritz.tasks.svd.dense import dense_bytes, dense_is_faster, dense_svd
from ritz.tasks.svd.factors import as_panel, fix_signs, gather_factor, store_factor
from ritz.tasks.svd.operator import MatrixOperator, safe_shift
from ritz.tasks.svd.plan import Size, make_plan
from ritz.tasks.svd.solve import Settings, solve
from ritz.tasks.svd.standardize import COLUMN_BYTES, Standardized, standardize
from ritz.tasks.svd.strips import Centring

_WIDE = 1.25
"""Past this many columns for each row, working on the transpose repays making it."""

_FIRST_K = 24
"""Where the search for a share of the energy begins."""


@dataclass(frozen=True)
class Request:
    settings: Settings
    share: float | None
    """Of the energy to capture. The settings' k is then the most allowed."""
    center: bool
    scale: bool
    start: KnownVectors | None


@dataclass
class Decomposition:
    session: Session
    matrix: Matrix
    request: Request
    started: float
    target: Folder | None
    staging: Folder | None
    facts: dict[str, Any] = field(default_factory=dict)
    history: dict[int, float] = field(default_factory=dict)

    def run(self) -> SVD | None:
        """Return the result, unless it went to `staging`."""
        matrix, session, request = self.matrix, self.session, self.request
        (rows, columns), settings = matrix.shape, request.settings
        k = min(settings.k, rows, columns) if request.share else settings.k
        if k > min(matrix.shape):
            raise InputError(
                f"k={k} is too large for a {rows} x {columns} matrix; "
                f"the largest k allowed is {min(matrix.shape)}"
            )
        if request.start:
            request.start.check(columns)
        dense = self._chooses_dense(settings.method)
        wide = not dense and columns > _WIDE * rows
        if wide:
            # Refuse now, before the work of transposing.
            partition = min(matrix.nnz, PARTITION_ENTRIES) * matrix.dtype.itemsize
            least = min(k, _FIRST_K) if request.share else k
            make_plan(Size(rows, 0, partition), least, np.dtype(np.float64), session.machines)
        ready = standardized(session, matrix, request.center, request.scale)
        fingerprint = digest(matrix.fingerprint(), settings, request.center, request.scale)
        tall = session.transposed(ready.matrix) if wide else ready.matrix
        if wide:
            session.let_go(keep=tall)

        # A run with an output takes over that output's folder, whatever was being computed there.
        key = digest(self.target.resolved().url) if self.target else fingerprint
        with session.team(tall, key, self.staging) as (team, scratch):
            if dense:
                triplets, energy = self._dense(team, ready, k)
            else:
                triplets, energy = self._iterate(ready, tall, k, wide, team, scratch, fingerprint)
            session.let_go()
            shares = triplets.values**2 / (energy or 1)
            if request.share:
                triplets = triplets.leading(self._enough(shares, k))
            return self._deliver(team, ready, triplets, shares[: len(triplets.values)], wide)

    def _chooses_dense(self, method: str) -> bool:
        matrix, capacity = self.matrix, self.session.capacity
        needed = dense_bytes(matrix.shape)
        if method == "dense" and needed > capacity:
            raise MemoryBudgetError(
                f"the dense method needs {format_bytes(needed + LIBRARY_BYTES)} for this matrix; "
                "use the default method, or raise `memory`"
            )
        if method == "auto" and not self.session.workers and needed <= capacity:
            return dense_is_faster(matrix.shape)
        return method == "dense"

    def _dense(self, team: Team, ready: Standardized, k: int) -> tuple[Triplets, float]:
        tol, shift = self.request.settings.tol, safe_shift(ready.matrix)
        triplets, energy = dense_svd(ready.matrix, k, shift, team, ready.remainder)
        if triplets.shortfall(tol) > 1:
            raise ConvergenceError(f"LAPACK did not reach tol={tol:g}; loosen `tol`")
        self.facts = {"block_width": None, "streamed": False, "sharded": False, "resumed_after": 0}
        self.facts |= {"method": "dense", "passes": 1 + self._measuring_passes}
        return triplets, energy

    @property
    def _measuring_passes(self) -> int:
        return int(self.request.center or self.request.scale)

    def _iterate(
        self,
        ready: Standardized,
        tall: Matrix,
        most: int,
        wide: bool,
        team: Team,
        scratch: Scratch,
        fingerprint: str,
    ) -> tuple[Triplets, float]:
        request, sizes = self.request, tall.partition_bytes
        cached = 0 if isinstance(tall, MemoryMatrix) else int(sizes.sum())
        size = Size(tall.shape[1], cached, int(sizes.max()))
        checkpoints = Checkpoints(scratch, team, fingerprint)
        means = None if ready.remainder is None else as_panel(team, ready.remainder[:, None])
        centring = Centring(means.within(0, means.rows), wide, ready.removed) if means else None
        operator = MatrixOperator(tall, team, centring)
        operator.passes, operator.energy = self._measuring_passes, ready.energy

        def watch(residual: float | None) -> None:
            if residual is not None:
                self._record(operator.passes, residual)

        method, k = request.settings.method, min(most, _FIRST_K) if request.share else most
        k = (checkpoints.saved_k() or k) if request.share else k
        with progress("svd", "passes") as advance, single_threaded_blas():
            while True:
                given = operator, team, size, self.session.machines, replace(request.settings, k=k)
                start = partial(request.start.panels, operator, k, wide) if request.start else None
                if method in approximate.METHODS:
                    triplets, plan = approximate.approximate(*given, advance, watch, start)
                else:
                    triplets, plan = solve(*given, checkpoints, advance, watch, start)
                energy = operator.energy or 0.0
                lacking = (request.share or 0) * energy - triplets.values @ triplets.values
                if k == most or lacking <= 0:
                    break
                k = _next_k(triplets.values**2, lacking, most)
                del triplets
                checkpoints.discard()
        self.facts = {
            "method": "lanczos" if method == "auto" else method,
            "passes": operator.passes,
            "block_width": plan.width,
            "streamed": plan.streamed,
            "sharded": plan.sharded,
            "resumed_after": checkpoints.resumed_after,
        }
        return triplets, energy

    def _record(self, passes: int, residual: float) -> None:
        self.history[passes] = residual
        if self.session.workers:
            events.record("svd", step=passes, residual=residual)

    def _enough(self, shares: Array, most: int) -> int:
        """The fewest components that have the share asked for."""
        wanted = self.request.share or 0
        count = int(shares.cumsum().searchsorted(wanted)) + 1 if shares[0] else 1
        if count > len(shares) and most < min(self.matrix.shape):
            warnings.warn(
                f"{most} components hold {shares.sum():.1%} of the energy, short of the "
                f"{wanted:.1%} asked for; raise `max_k` for more",
                stacklevel=4,
            )
        return min(count, len(shares))

    def _deliver(
        self, team: Team, ready: Standardized, triplets: Triplets, shares: Array, wide: bool
    ) -> SVD | None:
        matrix, session, facts = self.matrix, self.session, self.facts
        settings = self.request.settings
        left, right = (triplets.right, triplets.left) if wide else (triplets.left, triplets.right)
        remote = bool(session.workers) and facts["method"] != "dense"
        signs = fix_signs(team, right, remote and (wide or facts["sharded"]))
        with np.errstate(over="ignore"):
            s, residuals = (
                np.ldexp(x, -safe_shift(ready.matrix))
                for x in (triplets.values, triplets.residuals)
            )
        if not np.isfinite(s[0]):
            raise InputError("the largest singular value overflows float64; scale the matrix down")
        labels = matrix.row_labels, matrix.column_labels
        small = {"s": s, "shares": shares, "mean": ready.mean, "scale": ready.scale}
        self._record(facts["passes"], triplets.worst_residual(settings.tol))

        def report() -> Report:
            return Report(
                converged=triplets.shortfall(settings.tol) <= 1,
                residuals=residuals,
                history=self.history,
                orthogonality=float(triplets.orthogonality),
                seconds=time.perf_counter() - self.started,
                tol=settings.tol,
                seed=settings.seed,
                precision=signs.dtype.name,
                workers=session.workers.count if session.workers else 0,
                **facts,
            )

        def store(folder: Folder) -> None:
            written = store_factor(team, left, signs, folder, "u", remote)
            written |= store_factor(team, right, signs, folder, "vt", remote)
            seal_result(folder, written, matrix.shape, small, report(), labels)

        if self.staging:
            store(self.staging)
            return None
        label_count = sum(len(given) for given in labels if given is not None)
        result_bytes = sum(matrix.shape) * signs.nbytes + label_count * LABEL_BYTES
        if result_bytes <= session.capacity // 2:
            team.here().set_aside(result_bytes)
            u, v = gather_factor(team, left, signs), gather_factor(team, right, signs)
            rows, columns = (None if given is None else given[:] for given in labels)
            return SVD(u, s, v.T, report(), shares, ready.mean, ready.scale, rows, columns)
        with ExitStack() as cleanup:
            kept = cleanup.enter_context(Scratch(session.root))
            store(kept.folder / "svd.zarr")
            opened = open_store((kept.folder / "svd.zarr").url)
            weakref.finalize(opened, cleanup.pop_all().close)  # Once no array reads from it.
        return SVD.open(opened)


def standardized(session: Session, matrix: Matrix, center: bool, scale: bool) -> Standardized:
    if not (center or scale):
        return Standardized(matrix)
    needed = matrix.shape[1] * COLUMN_BYTES
    if needed > session.capacity:
        raise MemoryBudgetError(
            f"centring or scaling {matrix.shape[1]:,} columns needs "
            f"{format_bytes(1.01 * (needed + LIBRARY_BYTES))}; raise `memory`"
        )
    shared = session.enter_context(Scratch(session.root)).folder if session.workers else None
    stores = [matrix.store.folder] if isinstance(matrix, StoredMatrix) else []
    with session.team_over(stores) as team:
        ready = standardize(team, matrix, center, scale, shared)
    session.capacity -= needed // 4  # What is kept of it.
    return ready


def _next_k(squares: Array, lacking: float, most: int) -> int:
    """A k that should capture `lacking` more, if the values go on falling as a power law."""
    k = len(squares)
    slope = np.log2(max(squares[-1], 1e-300) / max(squares[(k - 1) // 2], 1e-300))
    ahead = squares[-1] * (np.arange(k + 1, most + 1) / k) ** slope
    guess = k + 1 + int(ahead.cumsum().searchsorted(lacking))
    return min(max(guess * 9 // 8, 3 * k // 2), 8 * k, most)
