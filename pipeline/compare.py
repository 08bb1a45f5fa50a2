"""The methods side by side, on the user's own matrix."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ritz.pipeline import stores
from ritz.pipeline.svd import METHODS, checked_settings, svd
from ritz.storage.errors import ConvergenceError, MemoryBudgetError
from ritz.storage.folders import Location
from ritz.storage.matrices.matrix import Matrix
from ritz.storage.scratch import Scratch

_DENSE_FLOPS = 5e10
"""Of rows x columns x the lesser. Past this LAPACK takes minutes, so it has to be asked for."""


def compare(
    matrix: Any,
    k: int,
    *,
    methods: Sequence[str] | None = None,
    tol: float = 1e-4,
    seed: int = 0,
    max_passes: int = 2000,
    memory: int | str | None = None,
    scratch: Location | None = None,
    **options: Any,
) -> pd.DataFrame:
    """A row for each method: seconds, passes, and its errors against Lanczos at `tol`.

    error: the worst relative error in a singular value.
    residual: the worst residual, as a share of its singular value.
    energy: the sum of the squared singular values, as a share of Lanczos's.
    note: why a method gave no result.

    `options` are `center` and `scale`.
    """
    asked = [methods] if isinstance(methods, str) else list(methods or METHODS[1:])
    for method in asked:
        checked_settings(k, method, tol, seed, max_passes)
    options |= {"tol": tol, "seed": seed, "memory": memory, "scratch": scratch}
    with Scratch(stores.scratch_root(scratch, None)) as work:
        stored = stores.existing_matrix(matrix) or stores.ingest(
            matrix, (work.folder / "matrix.zarr").url, memory=memory, scratch=scratch
        )
        rows, exact = [], None
        for method in dict.fromkeys(["lanczos", *asked]):
            row: dict[str, Any] = {"method": method}
            rows.append(row)
            if method == "dense" and not methods and _dense_flops(stored) > _DENSE_FLOPS:
                row["note"] = "too large to run unless it is asked for"
                continue
            try:
                _load_kernels(stored, k, method, options)
                limit: dict[str, Any] = {"max_passes": max_passes} if method == "power" else {}
                result = svd(stored, k, method=method, **options, **limit)
            except (ConvergenceError, MemoryBudgetError) as error:
                if exact is None:
                    raise
                row["note"] = str(error)
                continue
            s, report = result.s, result.report
            exact = s if exact is None else exact
            unit = exact[0] or 1
            row |= {
                "seconds": report.seconds,
                "passes": report.passes,
                "error": (np.abs(s - exact) / np.maximum(exact, 1e-12 * unit)).max(),
                "residual": report.history[report.passes],
                "energy": np.sum((s / unit) ** 2) / np.sum((exact / unit) ** 2) if exact[0] else 1,
                "converged": report.converged,
            }
            del result
    names = ["method", "seconds", "passes", "error", "residual", "energy", "converged", "note"]
    return pd.DataFrame(rows, columns=names).astype({"passes": "Int64", "converged": "boolean"})


def _dense_flops(matrix: Matrix) -> float:
    return float(matrix.shape[0]) * matrix.shape[1] * min(matrix.shape)


def _load_kernels(matrix: Matrix, k: int, method: str, options: dict[str, Any]) -> None:
    """A small run first, so that compiling is not counted against whichever method comes first."""
    small = np.random.default_rng(0).standard_normal((64, 32)).astype(matrix.dtype)
    with suppress(ConvergenceError):
        svd(small, min(k, 32), method=method, **options)
