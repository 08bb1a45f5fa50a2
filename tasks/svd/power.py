"""The power method on AᵀA, with Gram-Schmidt deflation.

A panel of vectors costs a pass little more than one vector does, so a whole panel is iterated. The
leading vectors are locked as they converge, and random ones take their places.
"""

import numpy as np

from ritz.storage.sources import Array
from ritz.tasks.execution.panels import Panel
from ritz.tasks.svd.band import Search
from ritz.tasks.svd.lanczos import (
    STAGE_SPAN,
    NeedsMorePrecision,
    allowed_residuals,
    hidden_by,
    rounding_in,
)


def power(search: Search) -> tuple[list[Panel], Array]:
    """Return the k leading eigenvectors and eigenvalues."""
    space = search.space
    locked: list[Panel] = []
    projection = np.empty((0, 0))  # AᵀA on the locked vectors; its upper triangle.
    guess = search.random(space.width)[0]
    while len(projection) < search.k:
        block, count = search.extend(locked, guess).panel, len(projection)
        assert block is not None
        image = search.operator.gram(block)
        _, overlap, remainder = search.extend([*locked, block], image)
        values, turn = np.linalg.eigh(overlap[count:], "U")
        values, turn = np.maximum(values[::-1], 0), turn[:, ::-1]
        residuals = np.linalg.norm(remainder @ turn, axis=0)

        largest = max(projection.diagonal().max(initial=0), values[0])
        rounding = rounding_in(space, largest, values[0])
        # Errors in locked vectors pass to the later ones, so the smallest value sets the aim.
        allowed = allowed_residuals(values[: search.k - count][-1:], largest, search.tol) / 2
        if space.dtype == np.float32 and hidden_by(rounding, allowed, space).any():
            raise NeedsMorePrecision
        resolved = (residuals <= 8 * rounding) & (values * STAGE_SPAN >= values[0])
        converged = resolved | (residuals + rounding <= allowed)
        done = int(np.cumprod(converged[: search.k - count]).sum())
        search.watch(float(residuals[0] / max(values[0], 1e-300)))

        if done:
            projection = np.pad(projection, (0, done))
            projection[:count, count:] = overlap[:count] @ turn[:, :done]
            projection[count:, count:] = np.diag(values[:done])
            locked[-1:] = _joined(search, locked[-1:], space.mix([block], turn[:, :done]))
        # Scaled to unit length, or the small columns would be taken for rounding errors.
        lengths = np.maximum(np.hypot(values, residuals), max(rounding, 1e-30))
        onward = space.mix([image], (turn / lengths)[:, done:])
        (guess,) = _joined(search, onward, search.random(done))

    # Rayleigh-Ritz undoes what the locked vectors have passed to each other.
    values, vectors = np.linalg.eigh(projection, "U")
    return space.mix(locked, vectors[:, ::-1]), np.maximum(values[::-1], 0)


def _joined(search: Search, first: list[Panel], second: list[Panel]) -> list[Panel]:
    panels = first + second
    if len(panels) == 1:
        return panels
    return search.space.mix(panels, np.eye(sum(panel.columns for panel in panels)))
