"""The truncated SVD, from any source to a result in memory or in a store."""

import hashlib
import numbers
import os
import time
import weakref
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from typing import Any

import dask.config
import dask.utils
import numpy as np

from ritz.pipeline.result import SVD, Report, seal_result
from ritz.pipeline.session import Session
from ritz.storage.commit import committing
from ritz.storage.errors import ConvergenceError, InputError, MemoryBudgetError
from ritz.storage.folders import Folder, Location, folder_at
from ritz.storage.ingest import PARTITION_ENTRIES
from ritz.storage.labels import LABEL_BYTES
from ritz.storage.matrix import Matrix, MemoryMatrix, StoredMatrix
from ritz.storage.progress import progress
from ritz.storage.scratch import Scratch
from ritz.storage.store import open_store
from ritz.tasks.accuracy import SMALLEST_TOL, Triplets
from ritz.tasks.checkpoint import Checkpoints
from ritz.tasks.dense import dense_bytes, dense_is_faster, dense_svd
from ritz.tasks.factors import fix_signs, gather_factor, store_factor
from ritz.tasks.memory import LIBRARY_BYTES, format_bytes
from ritz.tasks.operator import MatrixOperator, safe_shift
from ritz.tasks.plan import Size, make_plan
from ritz.tasks.solve import Settings, solve
from ritz.tasks.team import Team
from ritz.tasks.threads import single_threaded_blas

METHODS = ("auto", "lanczos", "dense")

_WIDE = 1.25
"""Past this many columns for each row, working on the transpose repays making it."""


def svd(
    matrix: Any,
    k: int,
    *,
    method: str = "auto",
    tol: float = 1e-4,
    seed: int = 0,
    max_passes: int = 20_000,
    memory: int | str | None = None,
    scratch: Location | None = None,
    out: Location | None = None,
    overwrite: bool = False,
) -> SVD:
    """Compute the `k` largest singular triplets, or raise `ConvergenceError`.

    Each triplet has ‖Av − σu‖ and ‖Aᵀu − σv‖ at most max(`tol`·σ, 1e-12·σ₁), and U and V are
    orthonormal to within `tol`. Work runs on threads, or on the active `distributed.Client`.

    matrix: a `Matrix`, the path of a store, or anything that `ingest` reads.
    method: "lanczos", "dense" (LAPACK), or "auto" for whichever is faster.
    memory: the peak for this process and for each worker, such as "2GB". The caller's own arrays
        come on top. By default, three quarters of what is free.
    scratch: where spills and checkpoints go. By default beside `out`, else a temporary folder.
    out: a store to write. An existing one is replaced only with `overwrite`.
    """
    started = time.perf_counter()
    settings = checked_settings(k, method, tol, seed, max_passes)
    target = None if out is None else folder_at(out)
    _refuse_replacing_input(matrix, target)
    with (
        committing(target, overwrite) if target else nullcontext() as staging,
        Session(memory, scratch, target) as session,
    ):
        job = _Job(session, session.matrix(matrix), settings, started, target, staging)
        result = job.run(method)
    return result or SVD.open(open_store(str(target)))


def checked_settings(k: Any, method: str, tol: Any, seed: Any, max_passes: Any) -> Settings:
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
    for name, value, least in (("k", k, 1), ("seed", seed, 0), ("max_passes", max_passes, 1)):
        if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
            raise InputError(f"{name} must be a whole number from {least}, not {value!r}")
    if not isinstance(tol, numbers.Real) or not SMALLEST_TOL <= float(tol) < 1:
        raise InputError(f"tol must be from {SMALLEST_TOL:g} to below 1, not {tol!r}")
    return Settings(int(k), float(tol), int(seed), int(max_passes))


def _refuse_replacing_input(source: Any, target: Folder | None) -> None:
    path = source.path if isinstance(source, StoredMatrix) else source
    if target and isinstance(path, str | os.PathLike) and not str(path).startswith("http"):
        given = folder_at(path)
        if target.holds(given) or (given.holds(target) and given.has("zarr.json")):
            raise InputError(f"the output {target} would write over the input; choose another")


@dataclass
class _Job:
    session: Session
    matrix: Matrix
    settings: Settings
    started: float
    target: Folder | None
    staging: Folder | None

    def run(self, method: str) -> SVD | None:
        """Return the result, unless it went to `staging`."""
        matrix, session, k = self.matrix, self.session, self.settings.k
        rows, columns = matrix.shape
        if k > min(matrix.shape):
            raise InputError(
                f"k={k} is too large for a {rows} x {columns} matrix; "
                f"the largest k allowed is {min(matrix.shape)}"
            )
        dense = self._chooses_dense(method)
        wide = not dense and columns > _WIDE * rows
        tall = matrix
        if wide:
            # Refuse now, before the work of transposing.
            partition = min(matrix.nnz, PARTITION_ENTRIES) * matrix.dtype.itemsize
            size = Size(rows, 0, partition)
            make_plan(size, k, np.dtype(np.float64), session.machines)
            tall = session.transposed(matrix)

        fingerprint = _digest(matrix.fingerprint(), k, self.settings.tol, self.settings.seed)
        # A run with an output takes over that output's folder, whatever was being computed there.
        key = _digest(self.target.resolved().url) if self.target else fingerprint
        with session.team(tall, key, self.staging) as (team, scratch):
            if dense:
                triplets, facts = self._dense(team)
            else:
                triplets, facts = self._lanczos(tall, team, scratch, fingerprint)
            return self._deliver(team, triplets, wide, facts)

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

    def _dense(self, team: Team) -> tuple[Triplets, dict[str, Any]]:
        triplets = dense_svd(self.matrix, self.settings.k, safe_shift(self.matrix), team)
        if triplets.shortfall(self.settings.tol) > 1:
            raise ConvergenceError(f"LAPACK did not reach tol={self.settings.tol:g}; loosen `tol`")
        facts = {"block_width": None, "streamed": False, "sharded": False, "resumed_after": 0}
        return triplets, facts | {"method": "dense", "passes": 1}

    def _lanczos(
        self, tall: Matrix, team: Team, scratch: Scratch, fingerprint: str
    ) -> tuple[Triplets, dict[str, Any]]:
        sizes = tall.partition_bytes
        cached = 0 if isinstance(tall, MemoryMatrix) else int(sizes.sum())
        size = Size(tall.shape[1], cached, int(sizes.max()))
        interval = dask.utils.parse_timedelta(dask.config.get("ritz.checkpoint-interval", 5))
        checkpoints = Checkpoints(scratch, team, fingerprint, interval)
        with progress("svd", "passes") as advance, single_threaded_blas():
            operator = MatrixOperator(tall, team)
            machines = self.session.machines
            triplets, plan = solve(
                operator, team, size, machines, self.settings, checkpoints, advance
            )
        return triplets, {
            "method": "lanczos",
            "passes": operator.passes,
            "block_width": plan.width,
            "streamed": plan.streamed,
            "sharded": plan.sharded,
            "resumed_after": checkpoints.resumed_after,
        }

    def _deliver(
        self, team: Team, triplets: Triplets, wide: bool, facts: dict[str, Any]
    ) -> SVD | None:
        matrix, session, settings = self.matrix, self.session, self.settings
        left, right = (triplets.right, triplets.left) if wide else (triplets.left, triplets.right)
        remote = bool(session.workers) and facts["method"] != "dense"
        signs = fix_signs(team, right, remote and (wide or facts["sharded"]))
        with np.errstate(over="ignore"):
            s, residuals = (
                np.ldexp(x, -safe_shift(matrix)) for x in (triplets.values, triplets.residuals)
            )
        if not np.isfinite(s[0]):
            raise InputError("the largest singular value overflows float64; scale the matrix down")
        labels = matrix.row_labels, matrix.column_labels

        def report() -> Report:
            return Report(
                converged=triplets.shortfall(settings.tol) <= 1,
                residuals=residuals,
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
            seal_result(folder, written, matrix.shape, s, report(), labels)

        if self.staging:
            store(self.staging)
            return None
        label_count = sum(len(given) for given in labels if given is not None)
        result_bytes = sum(matrix.shape) * signs.nbytes + label_count * LABEL_BYTES
        if result_bytes <= session.capacity // 2:
            team.here().set_aside(result_bytes)
            u, v = gather_factor(team, left, signs), gather_factor(team, right, signs)
            rows, columns = (None if given is None else given[:] for given in labels)
            return SVD(u, s, v.T, report(), rows, columns)
        with ExitStack() as cleanup:
            kept = cleanup.enter_context(Scratch(session.root))
            store(kept.folder / "svd.zarr")
            opened = open_store((kept.folder / "svd.zarr").url)
            weakref.finalize(opened, cleanup.pop_all().close)  # Once no array reads from it.
        return SVD.open(opened)


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).hexdigest()
