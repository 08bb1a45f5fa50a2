"""A time term for any model: users rate high or low for a sitting, a day or a season.

A prediction moves toward the model's errors on the same user's ratings near that time. How far is
learned by predicting each of a sample of the errors from the others.
"""

import numpy as np

from ritz.storage.models.ratings import Ratings, Rows
from ritz.storage.sources import Array
from ritz.tasks.cf.vectors import Layout
from ritz.tasks.kernels.drift import nearby_means

_SAMPLE = 10_000
_SHARDS = 4
_LEAST_EVIDENCE = 16
"""The explained sum of squares, in variances. Chance gives about 3."""


def fit_drift(ratings: Ratings, layout: Layout, users: Array, items: Array) -> list[float]:
    """The weight of each time scale, or none if they explain no more than chance would."""
    shards = ratings.shards[:: -(-len(ratings.shards) // _SHARDS)]
    means, targets = [], []
    for shard in shards:
        rows = shard.load(timed=True)
        residuals = _centred(rows, layout.residuals(rows, users[shard.start : shard.stop], items))
        sample = np.arange(0, shard.size, shard.size * len(shards) // _SAMPLE + 1)
        owners, times = rows.starts.searchsorted(sample, "right") - 1, rows.times_or_nan
        # Without the rating itself, the user's other residuals would average to its opposite.
        own = residuals[sample, None] / (rows.counts[owners, None] - 1).clip(1)
        near, reach = nearby_means(rows.starts, times, residuals, owners, times[sample], sample)
        means.append(near + own * reach)
        targets.append(residuals[sample])
    x, y = np.concatenate(means, dtype=float), np.concatenate(targets, dtype=float)
    weights = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)
    helps = len(y) > 0 and weights @ x.T @ y > _LEAST_EVIDENCE * y.var()
    return weights.tolist() if helps else []


def drift(weights: list[float], rows: Rows, residuals: Array, owners: Array, times: Array) -> Array:
    """What to add to the standardized estimates for these rows at these times."""
    history = rows.starts, rows.times_or_nan, _centred(rows, residuals)
    means, _ = nearby_means(*history, owners.astype(np.intp), times, np.full(len(owners), -1))
    terms: Array = means @ np.array(weights, np.float32)
    return terms


def _centred(rows: Rows, residuals: Array) -> Array:
    means = (rows.sums(residuals) / rows.counts.clip(1)).astype(np.float32)
    centred: Array = residuals - np.repeat(means, rows.counts)
    return centred
