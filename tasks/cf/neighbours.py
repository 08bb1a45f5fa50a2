"""User nearest neighbours, for a batch of users at a time, in two passes over everyone."""

from collections.abc import Callable, Iterable

import numpy as np

from ritz.storage.models.ratings import Rows
from ritz.storage.sources import Array
from ritz.tasks.cf.vectors import ONES, aligned, product, transposed_product, zeros

BATCH = 32

_NEIGHBOURS = 200
_SHRINKAGE = 10
"""So many neighbours of average weight are taken to have a residual of 0."""

_STRANGENESS = 20
"""The squared distance at which two users start, so that a small overlap counts for little."""


def corrections(asking: Rows, everyone: Callable[[], Iterable[Rows]], items: int) -> Array:
    """items x BATCH: the neighbours' mean value for each item. Values are residuals of biases.

    Similarity is one over the mean squared difference on the items that both have rated.
    """
    weights = _nearest(asking, everyone(), items)
    sums, totals, first = zeros(items, BATCH), zeros(items, BATCH), 0
    for rows in everyone():
        own, first = weights[first : first + rows.height], first + rows.height
        near = np.flatnonzero(own.any(1))
        rows, own = rows.take(near), own[near]
        sums += transposed_product(rows, rows.values, own, items)
        totals += transposed_product(rows, ONES, own, items)
    mean_weights = weights.sum(0) / np.count_nonzero(weights, 0).clip(1)
    means: Array = sums / (totals + _SHRINKAGE * mean_weights + 1e-20)
    return means


def _nearest(asking: Rows, everyone: Iterable[Rows], items: int) -> Array:
    """users x BATCH: the squared similarities of the nearest, and zeros for the rest."""
    rated, values = zeros(2, items, BATCH)
    rated[asking.columns, asking.owners], values[asking.columns, asking.owners] = 1, asking.values
    squares, found = aligned(values**2), []
    for rows in everyone:
        distances = product(rows, rows.values**2, rated) + product(rows, ONES, squares)
        distances -= 2 * product(rows, rows.values, values)
        found.append(product(rows, ONES, rated) / (distances.clip(0) + _STRANGENESS))
    similarities = np.concatenate(found)
    # A user's own row may be among the nearest; it adds nothing to items that they have not rated.
    last = -min(_NEIGHBOURS, len(similarities))
    bars = np.partition(similarities.T.copy(), last)[:, last]
    return aligned(np.where(similarities >= bars, similarities, 0) ** 2)
