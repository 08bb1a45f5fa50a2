"""Lanczos from a warm start: every pass follows up all the residuals that are still too large.

A start may lack a leading vector altogether, and no residual would show it. So a random panel S
goes along, and the basis is also made to solve (λ − AᵀA)·X = S beside the wanted vectors, for λ
just above the k-th value. No X can cancel the part of S along an eigenvector at λ or above that
the basis has missed. A residual below what chance puts along any one vector thus rules it out.
"""

import numpy as np

from ritz.storage.sources import Array
from ritz.tasks.execution.panels import Panel, count_columns
from ritz.tasks.svd.band import Band, RitzPairs, Search
from ritz.tasks.svd.lanczos import (
    NeedsMorePrecision,
    allowed_residuals,
    bunched,
    hidden_by,
    rounding_in,
)

_CHANCE = 0.5
"""Of a typical entry of a random unit vector. Eight entries are all below it once in 2,000."""

_PROBES = 8

_FEWEST_PANELS = 4
_STEPS_A_RESTART = 6
"""A narrower or shorter basis would do less arithmetic, but take as many passes as no start."""

_MOST_STEPS = 60
"""A start that has not led to the answer by now is no better than none."""


def refine(search: Search, start: list[Panel]) -> tuple[list[Panel], Array] | None:
    """The k leading eigenvectors and eigenvalues; None if they need Lanczos's stages."""
    k, space = search.k, search.space
    known, narrowest = count_columns(start), _FEWEST_PANELS * space.width
    start += search.random(max(space.width, narrowest - known // 4))
    band = Band(search, start)
    spanned = len(band.relation)
    probe = np.eye(spanned)[:, known : known + _PROBES]  # S, in basis and frontier coordinates.
    limit = max(search.plan.basis_limit + spanned, k + _STEPS_A_RESTART * narrowest)
    panels = None
    for _ in range(_MOST_STEPS):
        pairs = band.grow(panels)
        probe = np.pad(probe, ((0, len(band.relation) - len(probe)), (0, 0)))
        if band.size < k:
            search.watch(None)
            continue
        search.watch(pairs.worst(k))
        values, errors = pairs.values[:k], np.linalg.norm(pairs.residuals[:, :k], axis=0)
        allowed = np.maximum(allowed_residuals(values, values[0], search.tol), 1e-300)
        rounding = rounding_in(space, values[0], values[0])
        if (hidden_by(rounding, allowed, space) & (errors <= values / 20 + rounding)).any():
            if space.dtype == np.float32:
                raise NeedsMorePrecision
            return None

        unsolved = _probe_residual(pairs, probe, k, values[-1] + allowed[-1])
        wanted = [pairs.residuals[:, :k] / allowed, unsolved * np.sqrt(space.rows) / _CHANCE]
        excess = np.hstack(wanted)
        excess = excess[:, np.linalg.norm(excess, axis=0) > 1]
        if not excess.size:
            if bunched(values, errors + rounding, values[-1], space.width, search.tol):
                return None
            return band.leading(pairs, k)

        # Any room that is left in the pass goes to the pairs just below the wanted ones.
        spare = pairs.residuals[:, k : k + narrowest] / (1000 * allowed[-1])
        rotation, weights, _ = np.linalg.svd(np.hstack([excess, spare]))
        panels = max(-(-int((weights > 1).sum()) // space.width), _FEWEST_PANELS)
        if band.size + panels * space.width > limit and band.size > k + narrowest:
            keep = -(-(k + (band.size - k) // 4) // space.width) * space.width
            unsolved = _probe_residual(pairs, probe, keep, values[-1] + allowed[-1])
            probe = np.vstack([pairs.vectors[:, :keep].T @ probe[: band.size], unsolved])
            band.restart(pairs, keep)
        if panels < len(band.frontier):
            band.turn_frontier(rotation)
            probe[band.size :] = rotation.T @ probe[band.size :]
    return None


def _probe_residual(pairs: RitzPairs, probe: Array, first: int, level: float) -> Array:
    """What is left of the probe, in the frontier, when the pairs from `first` on solve for it."""
    size = len(pairs.values)
    gaps = np.maximum(level - pairs.values[first:], level * 1e-16)
    along = pairs.vectors[:, first:].T @ probe[:size]
    left: Array = probe[size:] + pairs.residuals[:, first:] @ (along / gaps[:, None])
    return left
