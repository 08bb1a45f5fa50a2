"""The vectors that a solver can start from."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from ritz.pipeline import stores
from ritz.pipeline.result import SVD
from ritz.storage.errors import InputError
from ritz.storage.sources import Array
from ritz.tasks.execution.panels import Panel, tiles
from ritz.tasks.svd.factors import as_panels
from ritz.tasks.svd.operator import MatrixOperator
from ritz.tasks.svd.space import Space


@dataclass(frozen=True)
class KnownVectors:
    vt: Any
    """Right vectors as rows, in memory or stored. Columns that they lack are zeros."""

    def check(self, columns: int) -> None:
        if self.vt.shape[1] > columns:
            raise InputError(
                f"warm_start has vectors for {self.vt.shape[1]:,} columns, but the matrix has "
                f"{columns:,}; give the result of this matrix, or of an earlier state of it"
            )

    def panels(self, operator: MatrixOperator, k: int, wide: bool, space: Space) -> list[Panel]:
        """For the operator's short side. If it is the transpose, that takes a pass."""
        count = min(len(self.vt), k + space.width)

        def read(start: int, stop: int) -> Array:
            known = np.asarray(self.vt[:count, start:stop]).T
            if not np.isfinite(known).all():
                raise InputError("warm_start holds NaN or infinity")
            return np.pad(known, ((0, stop - start - len(known)), (0, 0)))

        if not wide:
            return as_panels(space, count, read)
        long = Space(space.team, operator.shape[0], space.width, space.dtype, space.sharded)
        vectors = as_panels(long, count, read)
        groups = tiles(0, len(vectors), operator.most_panels)
        images = [z for first, last in groups for z in operator.backward(vectors[first:last])]
        return [space.mix([image], np.eye(image.columns))[0] for image in images]


def known_vectors(given: Any) -> KnownVectors | None:
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        given = stores.open(given)
    if isinstance(given, SVD):
        return KnownVectors(given.vt)
    if hasattr(type(given), "components_") or hasattr(given, "components_"):
        return KnownVectors(given.components_)
    if not (isinstance(given, np.ndarray) and given.ndim == 2 and given.size):
        raise InputError(
            "warm_start takes an SVD, a GHA, the path of either, or a (columns, j) array of "
            f"right vectors; this is a {type(given).__name__}"
        )
    if given.dtype.kind not in "iuf":
        raise InputError(f"warm_start has values of type {given.dtype}; give real numbers")
    return KnownVectors(given.T)
