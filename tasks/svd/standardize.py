"""Column means and deviations in one pass, and a matrix made ready for centring and scaling."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ritz.storage.folders import Folder
from ritz.storage.matrices.matrix import NNZ, Matrix
from ritz.storage.matrices.rescaled import Rescaled
from ritz.storage.sources import Array
from ritz.tasks.execution.buffers import allocate
from ritz.tasks.execution.mapping import map_shares
from ritz.tasks.execution.site import Site
from ritz.tasks.execution.team import Team
from ritz.tasks.kernels.sparse import add_moments
from ritz.tasks.kernels.vectors import lanes_for
from ritz.tasks.svd.operator import safe_shift

COLUMN_BYTES = 160
"""Memory for each column while it is measured."""

_LANES = lanes_for(4, np.dtype(np.float64))

_DWARFING = 4
"""A mean this many deviations from 0 is worth taking off the stored values themselves."""


@dataclass(frozen=True)
class Standardized:
    """(A − `mean`) / `scale` equals `matrix` less `remainder` in every row."""

    matrix: Matrix
    mean: Array | None = None
    scale: Array | None = None
    remainder: Array | None = None
    energy: float | None = None
    """The sum of its squared entries, when they are multiplied by 2**`safe_shift`."""

    @property
    def removed(self) -> float:
        """The norm of the remainder's rows, when they are multiplied likewise."""
        if self.remainder is None:
            return 0.0
        shifted = np.ldexp(self.remainder, safe_shift(self.matrix))
        return float(np.sqrt(self.matrix.shape[0] * np.square(shifted).sum()))


def standardize(
    team: Team, matrix: Matrix, center: bool, scale: bool, shared: Folder | None
) -> Standardized:
    """Only a column without zeros can have a mean that dwarfs its spread.

    Such a mean is taken off the values, where nothing cancels, and the matrix is no less sparse.
    """
    rows, shift = matrix.shape[0], min(safe_shift(matrix), 1000)
    origin, count, total, squares = _moments(team, matrix, 2.0**shift)
    excess = total / np.maximum(count, 1)
    stored_mean, share = origin + excess, count / rows
    mean = stored_mean * share
    variance = np.maximum(squares - total * excess, 0) / rows + mean * stored_mean * (1 - share)
    deviation = np.sqrt(variance)

    dwarfing = center & (count == rows) & (np.abs(mean) > _DWARFING * deviation)
    offset = np.where(dwarfing, mean, 0)
    left = np.where(dwarfing, origin - offset + excess, mean)
    mean, offset, left, deviation = (np.ldexp(x, -shift) for x in (mean, offset, left, deviation))
    divisor = np.where(deviation > np.finfo(float).tiny, deviation, 1) if scale else None
    if divisor is not None:
        left, deviation = left / divisor, deviation / divisor
    if scale or dwarfing.any():
        factor = np.ones_like(offset) if divisor is None else 1 / divisor
        magnitude = float(max(deviation.max(), np.abs(left).max()))
        matrix = Rescaled.of(matrix, np.column_stack([offset, factor]), magnitude, shared)
    if not center:
        return Standardized(matrix, scale=divisor)
    spread = np.ldexp(deviation, safe_shift(matrix))
    return Standardized(matrix, mean, divisor, left, float(rows * np.square(spread).sum()))


def _moments(team: Team, matrix: Matrix, factor: float) -> Array:
    sections = [matrix.section(at, at + 1) for at in range(len(matrix.table))]
    thread_bytes = 64 * matrix.shape[1] + int(matrix.partition_bytes.max())
    weights = matrix.table[:, NNZ].tolist()
    found = map_shares(
        team, "column-moments", partial(_measure, factor), sections, weights, thread_bytes
    )
    origin, count, total, squares = found[0]
    for other in found[1:]:
        np.copyto(origin, other[0], where=count == 0)
        gap = other[0] - origin
        moved = other[2] + other[1] * gap
        count += other[1]
        total += moved
        squares += other[3] + gap * (other[2] + moved)
    return found[0]


def _measure(factor: float, site: Site, sections: Sequence[Matrix]) -> Array:
    moments = allocate((sections[0].shape[1], 4), np.dtype(np.float64))
    moments.fill(0)
    largest = max(int(section.partition_bytes[0]) for section in sections)
    buffer = allocate((largest,), np.dtype(np.uint8))
    for section in sections:
        partition = section.read(0, buffer)
        add_moments(partition.runs, partition.values, factor, moments, _LANES)
    return moments.T.copy()
