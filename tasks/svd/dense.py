"""LAPACK on the matrix made dense, for the small problems where that is the fastest way."""

import numpy as np
import scipy.linalg

from ritz.storage.matrices.matrix import Matrix
from ritz.storage.sources import Array
from ritz.tasks.execution.team import Team
from ritz.tasks.svd.accuracy import Triplets
from ritz.tasks.svd.factors import as_panel


def dense_bytes(shape: tuple[int, int]) -> int:
    """The matrix, LAPACK's copy, U, and the workspace of the divide-and-conquer driver."""
    return 8 * (4 * shape[0] * shape[1] + 6 * min(shape) ** 2)


def dense_is_faster(shape: tuple[int, int]) -> bool:
    """Past this size Lanczos ties or wins at every k, by benchmarks/crossover.py."""
    return shape[0] * shape[1] <= 25_000


def dense_svd(
    matrix: Matrix, k: int, shift: int, team: Team, means: Array | None = None
) -> tuple[Triplets, float]:
    """The triplets of the matrix, less any `means`, times 2**`shift`; and its energy."""
    array = np.zeros(matrix.shape)
    for partition in matrix.partitions():
        rows, columns, values = partition.entries()
        array[rows, columns] = np.ldexp(values.astype(np.float64), shift)
    if means is not None:
        array -= np.ldexp(means, shift)
    try:
        u, s, vt = scipy.linalg.svd(array, full_matrices=False, check_finite=False)
    except scipy.linalg.LinAlgError:  # Divide and conquer fails on rare matrices; QR does not.
        u, s, vt = scipy.linalg.svd(array, full_matrices=False, lapack_driver="gesvd")
    u, s, v, energy = u[:, :k], s[:k], vt[:k].T, float(s @ s)
    residuals = np.maximum(
        np.linalg.norm(array @ v - u * s, axis=0), np.linalg.norm(array.T @ u - v * s, axis=0)
    )
    orthogonality = max(np.abs(factor.T @ factor - np.eye(k)).max() for factor in (u, v))
    left, right = (as_panel(team, factor) for factor in (u, v))
    return Triplets([left], s, [right], residuals, orthogonality), energy
