"""The best items for users, and the items most like one, by number. -1 is an unknown user."""

from functools import partial

import numpy as np

from ritz.pipeline.cf.fitted import Fitted
from ritz.pipeline.cf.scoring import neighbours_corrections
from ritz.storage.models.ratings import Rows
from ritz.storage.sources import Array
from ritz.tasks.cf import neighbours
from ritz.tasks.cf.candidates import QUERIES, Candidates, SortedCandidates
from ritz.tasks.cf.vectors import SINGLE
from ritz.tasks.execution.panels import tiles
from ritz.tasks.execution.team import in_lanes
from ritz.tasks.execution.threads import single_threaded_blas
from ritz.tasks.ranking import Ranking, unit_rows

ORDERS = ("relevance", "rating", "popularity")

_RATING_SHARE = 0.01
"""What a standard deviation of rating adds to a user's pick scores, whose norm is 1."""

_SURE_COUNT = 5
"""The factors of an item with this many ratings are trusted about half."""

_SAMPLE = 128
"""Users. With four times as many, it pays to sort the items for them."""


def rank(
    fitted: Fitted, users: Array, n: int, by: str, allowed: Array, rated: bool = False
) -> Ranking:
    """Each user's best among the `allowed` items; with those they have `rated`, if asked."""
    n = min(n, len(allowed))
    best = Ranking(np.empty((len(users), n), np.int32), np.empty((len(users), n), SINGLE))

    def rank_lane(first: int, last: int) -> None:
        for group, places, own in fitted.by_group(users[first:last]):
            histories, vectors = fitted.rows_in(group), fitted.vectors_in(group)
            for start, stop in tiles(0, len(own), scores.batch):
                chosen, at = own[start:stop], first + places[start:stop]
                rows = histories.take(chosen)
                queries, items = scores.as_products(rows, vectors[chosen], known=bool(group))
                found = items.best(queries, n, barred=None if rated else rows)
                best.candidates[at], best.scores[at] = found

    with single_threaded_blas():
        scores = _Scores(fitted, by, allowed, users)
        in_lanes("cf-rank", rank_lane, len(users), len(users) * 8 // scores.batch)
    return best


def most_alike(fitted: Fitted, item: int, n: int, allowed: Array) -> Ranking:
    """By a cosine over tastes and audiences, discounted for items with few ratings."""

    def discounted() -> Array:
        parts = [fitted.item_vectors[:-1, : fitted.layout.k]]
        parts += [fitted.picks.inputs * fitted.picks.strengths**0.5] if fitted.picks else []
        trust = (fitted.item_counts / (fitted.item_counts + _SURE_COUNT)).astype(SINGLE)
        vectors: Array = unit_rows(np.hstack([unit_rows(part) for part in parts])) * trust[:, None]
        return vectors

    vectors = fitted.cache.get("likeness", discounted)
    others = Candidates(vectors, allowed & (np.arange(len(allowed)) != item))
    return others.best(unit_rows(vectors[[item]]), n, None)


class _Scores:
    """One of the `ORDERS`, as inner products of the users' queries and the items' vectors."""

    def __init__(self, fitted: Fitted, by: str, allowed: Array, users: Array) -> None:
        self._fitted, self._allowed = fitted, allowed
        self._by_count = by == "popularity"
        self._by_neighbours = fitted.settings.method == "neighbours" and not self._by_count
        self._picks = fitted.picks if by == "relevance" else None
        self._vectors = fitted.item_vectors[:-1]
        if self._picks:
            self._vectors, self._gram = fitted.cache.get("relevance", partial(_with_picks, fitted))
        self._items = self._popular() if self._by_count else Candidates(self._vectors, allowed)
        self.batch = neighbours.BATCH if self._by_neighbours else QUERIES
        if len(users) >= 4 * _SAMPLE and not self._by_neighbours:
            some = users[:_SAMPLE]
            sample = self._queries(fitted.histories(some), fitted.user_vectors(some))
            self._items = SortedCandidates(self._items.vectors, allowed, sample)

    def as_products(self, rows: Rows, vectors: Array, known: bool) -> tuple[Array, Candidates]:
        """For a `batch` of users, with their ratings and vectors."""
        if self._fitted.settings.implicit and not known:
            return np.ones((rows.height, 1), SINGLE), self._popular()
        queries = self._queries(rows, vectors)
        if not self._by_neighbours:
            return queries, self._items
        # Each user's corrections are one more column.
        own = np.eye(rows.height, self.batch, dtype=SINGLE) * (_RATING_SHARE if self._picks else 1)
        items = np.hstack([self._vectors, neighbours_corrections(self._fitted, rows, vectors)[:-1]])
        return np.hstack([queries, own]), Candidates(items, self._allowed)

    def _queries(self, rows: Rows, vectors: Array) -> Array:
        if self._by_count:
            return np.ones((rows.height, 1), SINGLE)
        if self._picks is None:
            return vectors
        picks = self._picks.queries(rows)
        norms = np.einsum("ij,ij->i", picks @ self._gram, picks)[:, None] ** 0.5
        return np.hstack([picks / norms.clip(1e-30), vectors * _RATING_SHARE], dtype=SINGLE)

    def _popular(self) -> Candidates:
        counts = self._fitted.item_counts
        return Candidates((counts / counts.max())[:, None].astype(SINGLE), self._allowed)


def _with_picks(fitted: Fitted) -> tuple[Array, Array]:
    """The items' vectors for relevance, and the Gram matrix that gives the norm of pick scores."""
    assert fitted.picks
    outputs = fitted.picks.outputs
    original = outputs[: fitted.facts.fitted_items].astype(float)
    return np.hstack([outputs, fitted.item_vectors[:-1]]), original.T @ original
