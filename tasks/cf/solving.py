"""The best vector for each row of ratings, given the other side's vectors and a prior."""

from typing import NamedTuple

import numpy as np

from ritz.storage.models.ratings import Rows
from ritz.storage.sources import Array
from ritz.tasks.cf.vectors import SINGLE, Layout, zeros
from ritz.tasks.kernels.least_squares import BLOCK, TILE, solve_rows


class Prior(NamedTuple):
    """A normal prior on one side's vectors, in units in which the noise has variance 1."""

    precision: Array
    """width x width"""
    pulls: Array = np.empty((0, 0), SINGLE)
    """A row's features times these are the precision times its prior mean."""
    ridge: float = 0.0
    power: float = 0.0
    """A row of n ratings has ridge·n**power more precision on each factor."""
    confidence: float = 0.0
    """If not 0, the ratings are counts, and one of c weighs 1 + confidence·log(1 + c)."""


def solve(
    rows: Rows,
    side: int,
    other: Array,
    layout: Layout,
    prior: Prior,
    features: Array | None = None,
    draws: Array | None = None,
    stiffness: Array | float = 0.0,
) -> Array:
    """The posterior means. `draws` of the noise are turned into draws from the posterior.

    stiffness: further precision on each row's factors.
    """
    width = layout.width
    means = zeros(rows.height, width)
    if features is not None and prior.pulls.size:
        np.matmul(features, prior.pulls, out=means)
    base = zeros(width // BLOCK, width, BLOCK)
    base[:] = prior.precision.reshape(width, -1, BLOCK).swapaxes(0, 1)
    ridges = (prior.ridge * np.maximum(rows.counts, 1) ** prior.power + stiffness).astype(SINGLE)
    solve_rows(
        rows[:3],
        other,
        (base, ridges),
        (layout.k, layout.size, layout.one(side)),
        (float(layout.mean), 1 / layout.scale, float(prior.confidence)),
        means,
        means[:0] if draws is None else draws,
        (zeros(*base.shape), zeros(len(base), TILE, BLOCK), zeros(3, max(width, TILE))),
    )
    return means
