"""Bending estimates toward the way in which each user rates. All figures are standardized."""

import numpy as np

from ritz.storage.sources import Array
from ritz.tasks.kernels.descent import KNOTS

_PSEUDO_RATINGS = 25
_LEVELS = 25
_BLUR = 0.5


def histogram(estimates: Array, ratings: Array, fitted: Array) -> Array:
    """Histogram matching: an estimate's rank among the user's `fitted` ones picks the rating."""
    matched: Array = np.interp(estimates, np.sort(fitted), np.sort(ratings))
    return matched


def dirichlet(estimates: Array, ratings: Array, bounds: Array) -> Array:
    """The posterior mean, when the user's counts of each rating add to an even Dirichlet prior."""
    own, counts = np.unique(ratings, return_counts=True)
    levels = np.append(own, np.linspace(bounds[0], bounds[1], _LEVELS))
    prior = np.append(counts, np.full(_LEVELS, _PSEUDO_RATINGS / _LEVELS))
    distances = ((estimates[:, None] - levels) / _BLUR) ** 2
    posterior = prior * np.exp((distances.min(1, keepdims=True) - distances) / 2)
    means: Array = posterior @ levels / posterior.sum(1)
    return means


def response(estimates: Array, heights: Array) -> Array:
    """The piecewise-linear function that SGD learned for the user."""
    bent: Array = estimates + np.interp(estimates, np.arange(KNOTS) - 2, heights[:KNOTS])
    return bent
