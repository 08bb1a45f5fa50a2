"""The truncated SVD, from any source to a result in memory or in a store."""

import numbers
import os
import time
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from ritz.pipeline.arguments import check_choice, check_count, check_flags
from ritz.pipeline.decomposition import Decomposition, Request
from ritz.pipeline.result import SVD
from ritz.pipeline.session import Session
from ritz.pipeline.warm_start import known_vectors
from ritz.storage.commit import committing
from ritz.storage.errors import InputError
from ritz.storage.folders import Folder, Location, folder_at
from ritz.storage.matrices.matrix import StoredMatrix
from ritz.storage.store import open_store
from ritz.tasks.svd import approximate
from ritz.tasks.svd.accuracy import SMALLEST_TOL
from ritz.tasks.svd.solve import Settings

METHODS = ("auto", "lanczos", "randomized", "power", "gha", "sampling", "dense")


def svd(
    matrix: Any,
    k: int | float,
    *,
    method: str = "auto",
    tol: float = 1e-4,
    center: bool = False,
    scale: bool = False,
    warm_start: Any = None,
    max_k: int = 500,
    passes: int | None = None,
    samples: int | None = None,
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
    k: a count; or, between 0 and 1, the share of the energy to capture with up to `max_k`.
    method: "lanczos", "dense" (LAPACK), "auto" for whichever of those is faster, or "power".
        "randomized", "gha" and "sampling" stop after their `passes`, and report their residuals
        without raising. "sampling" draws `samples` rows in each.
    center, scale: take off each column's mean, and divide it by its standard deviation.
    warm_start: an earlier result, a `GHA`, the path of either, or a (columns, j) array of right
        vectors. The matrix may have gained rows and columns since.
    memory: the peak for this process and for each worker, such as "2GB". The caller's own arrays
        come on top. By default, three quarters of what is free.
    scratch: where spills and checkpoints go. By default beside `out`, else a temporary folder.
    out: a store to write. An existing one is replaced only with `overwrite`.
    """
    started = time.perf_counter()
    share = float(k) if isinstance(k, numbers.Real) and 0 < float(k) < 1 else None
    check_count("max_k", max_k)
    settings = checked_settings(max_k if share else k, method, tol, seed, max_passes)
    settings = _with_effort(settings, passes, samples)
    check_flags(center=center, scale=scale)
    request = Request(settings, share, bool(center), bool(scale), known_vectors(warm_start))
    target = None if out is None else folder_at(out)
    refuse_replacing_input(matrix, target)
    with (
        committing(target, overwrite) if target else nullcontext() as staging,
        Session(memory, scratch, target) as session,
    ):
        job = Decomposition(session, session.matrix(matrix), request, started, target, staging)
        result = job.run()
    return result or SVD.open(open_store(str(target)))


def checked_settings(k: Any, method: str, tol: Any, seed: Any, max_passes: Any) -> Settings:
    check_choice("method", method, METHODS)
    for name, value, least in (("k", k, 1), ("seed", seed, 0), ("max_passes", max_passes, 1)):
        check_count(name, value, least)
    if not isinstance(tol, numbers.Real) or not SMALLEST_TOL <= float(tol) < 1:
        raise InputError(f"tol must be from {SMALLEST_TOL:g} to below 1, not {tol!r}")
    return Settings(int(k), float(tol), int(seed), int(max_passes), method)


def refuse_replacing_input(source: Any, target: Folder | None) -> None:
    path = source.path if isinstance(source, StoredMatrix) else source
    if target and isinstance(path, str | os.PathLike) and not str(path).startswith("http"):
        given = folder_at(path)
        if target.holds(given) or (given.holds(target) and given.has("zarr.json")):
            raise InputError(f"the output {target} would write over the input; choose another")


def _with_effort(settings: Settings, passes: int | None, samples: int | None) -> Settings:
    for name, value, methods in (
        ("passes", passes, list(approximate.METHODS)),
        ("samples", samples, ["sampling"]),
    ):
        if value is not None:
            check_count(name, value)
            if settings.method not in methods:
                raise InputError(
                    f"`{name}` is for method {' or '.join(map(repr, methods))}; "
                    f"{settings.method!r} takes no such setting"
                )
    return replace(settings, passes=passes, samples=samples)
