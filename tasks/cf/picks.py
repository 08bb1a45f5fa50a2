"""Who rated what, whatever the ratings were: how likely each user is to pick each item.

It is the leading singular space of the matrix of ones, scaled down in busy rows and columns. A
user's place in it is the sum of the items that they rated, so only the items' side is kept.
"""

from typing import NamedTuple

import numpy as np

from ritz.storage.models.ratings import Ratings, Rows, Shard
from ritz.storage.sources import Array
from ritz.tasks.cf.shards import map_in_waves, map_shards
from ritz.tasks.cf.vectors import ONES, SINGLE, aligned, product, transposed_product
from ritz.tasks.execution.site import Site
from ritz.tasks.execution.team import Team

WIDTH = 32
FEATURES = WIDTH + 3
"""A place in that space, and three powers of the activity."""

_PASSES = 3


class Picks(NamedTuple):
    inputs: Array
    """items x WIDTH: the right singular vectors, times each column's scale."""
    scales: Array
    strengths: Array
    """The squares of the singular values."""
    reliabilities: Array
    """The share of each strength that comes from pairs of items, not from each item with itself."""

    @property
    def outputs(self) -> Array:
        outputs: Array = self.inputs / self.scales[:, None] ** 2
        return outputs

    def places(self, rows: Rows) -> Array:
        return product(rows, ONES, self.inputs)

    def queries(self, rows: Rows) -> Array:
        """Times `outputs`, these give each item's likelihood, up to a factor for each user.

        A direction that mostly repeats the user's own history counts for little.
        """
        places = self.places(rows)
        places[rows.counts == 0, 0] = np.sign(self.inputs[:, 0].sum())  # The most popular.
        queries: Array = places * self.reliabilities**2
        return queries

    def user_features(self, rows: Rows) -> Array:
        return _features(self.places(rows), rows.counts)

    def item_features(self, items: Array | slice, counts: Array, traits: Array) -> Array:
        return np.hstack([_features(self.inputs[items] * self.strengths**0.5, counts), traits])

    def fold_items(self, raters: Rows, histories: Rows) -> tuple[Array, Array]:
        """The inputs and scales of new items. The columns of `raters` are rows of `histories`."""
        scales = _column_scales(raters.counts)
        sums = product(raters, ONES, aligned(self.places(histories) * _row_weights(histories)))
        return sums * scales[:, None] ** 2 / self.strengths.clip(1e-3 * self.strengths[0]), scales


def fit_picks(team: Team, ratings: Ratings, seed: int) -> Picks:
    """A few steps of subspace iteration: ranking gains nothing from exact vectors."""
    scales = _column_scales(ratings.column_counts)[:, None]
    basis = np.random.default_rng(seed).standard_normal((len(scales), WIDTH), SINGLE)
    basis[:, 0] = 3
    basis, _ = orthonormal(basis * (ratings.column_counts[:, None] ** 0.5).astype(SINGLE))
    for _ in range(_PASSES):
        inputs, total = aligned(basis * scales), np.zeros_like(basis)
        for (term,) in map_in_waves(team, "cf-picks", _gram, ratings.shards, inputs):
            total += term
        basis, strengths = orthonormal(total * scales)
    weight = np.average(1 / (ratings.counts + 5), weights=ratings.counts)
    diagonal = (weight * ratings.column_counts) @ (basis * scales) ** 2
    reliabilities = (1 - diagonal / strengths.clip(1e-20)).clip(0).astype(SINGLE)
    reliabilities[0] = 1
    return Picks(aligned(basis * scales), scales[:, 0], strengths, reliabilities)


def user_features(team: Team, ratings: Ratings, picks: Picks) -> Array:
    results = map_shards(team, "cf-features", _shard_features, ratings.shards, picks)
    return np.concatenate([features for (features,) in results])


def orthonormal(block: Array) -> tuple[Array, Array]:
    """The left singular vectors and values, with zeros beyond the rank."""
    double = block.astype(float)
    squares, turn = (x[..., ::-1] for x in np.linalg.eigh(double.T @ double))
    values = np.where(squares > squares[0] * 1e-12, squares, 0) ** 0.5
    turn = np.divide(turn, values, out=np.zeros_like(turn), where=values > 0)
    return (double @ turn).astype(block.dtype), values.astype(block.dtype)


def _column_scales(counts: Array) -> Array:
    return np.asarray((counts + 10) ** -0.35, SINGLE)


def _row_weights(rows: Rows) -> Array:
    return np.asarray(1 / (rows.counts[:, None] + 5), SINGLE)


def _features(places: Array, counts: Array) -> Array:
    activity = np.log1p(counts[:, None]) / 1.5 - 2
    lengths = np.linalg.norm(places, axis=1, keepdims=True).clip(1e-20) / WIDTH**0.5
    return np.hstack([activity**0, activity, activity**2, places / lengths], dtype=SINGLE)


def _gram(site: Site, shard: Shard, inputs: Array) -> tuple[Array]:
    rows = shard.load()
    places = product(rows, ONES, inputs)
    places *= _row_weights(rows)
    return (transposed_product(rows, ONES, places, len(inputs)),)


def _shard_features(site: Site, shard: Shard, *picks: Array) -> tuple[Array]:
    return (Picks(*picks).user_features(shard.load()),)
