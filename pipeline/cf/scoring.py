"""Predictions and rankings by number. -1 is a user or an item that the model does not know."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ritz.pipeline.cf.fitted import Fitted, Group
from ritz.storage.ratings import Rows
from ritz.storage.scratch import Scratch
from ritz.storage.sources import Array
from ritz.tasks.cf import neighbours, profiles
from ritz.tasks.cf.drift import drift
from ritz.tasks.cf.vectors import SINGLE, estimates, pair_estimates
from ritz.tasks.panels import tiles
from ritz.tasks.ranking import Block, Ranking, top_n
from ritz.tasks.site import Site
from ritz.tasks.team import lanes
from ritz.tasks.threads import local_threads, single_threaded_blas

_PAIRS = 2**13
_QUERIES = 256
_CANDIDATES = 768
"""The scores of this many queries and candidates stay in the processor's cache."""

_RATING_SHARE = 0.01
"""What a standard deviation of rating adds to a user's pick scores, whose norm is 1."""


class Scorer:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.layout = fitted, fitted.layout
        self._threads, self._one = (Site(Scratch(None), 0, n, False) for n in (local_threads(), 1))
        self._by_neighbours = fitted.settings.method == "neighbours"

    def __reduce__(self) -> tuple[Any, ...]:
        return Scorer, (self.fitted,)

    def predict(self, users: Array, items: Array, times: Array | None = None) -> Array:
        fitted, scores = self.fitted, np.empty(len(users), SINGLE)
        columns = np.where(items < 0, len(fitted.items), items).astype(np.int32)
        for group, places, own in fitted.by_group(users):
            vectors = fitted.vectors_in(group)
            for first, last in tiles(0, len(places), _PAIRS):
                at = places[first:last]
                scores[at] = pair_estimates(
                    vectors[own[first:last]], fitted.item_vectors, columns[at]
                )
            moments = None if times is None or not fitted.facts.drift else times[places]
            if group and (moments is not None or fitted.settings.profile or self._by_neighbours):
                scores[places] = self._adjusted(
                    scores[places], group, own, columns[places], moments
                )
        if self.layout.biased:
            scores[(users < 0) & (items < 0)] = 0
        return self._as_ratings(scores)

    def rank(self, users: Array, n: int, by: str, allowed: Array, rated: bool = False) -> Ranking:
        """Each user's best among the `allowed` items; with those they have `rated`, if asked."""
        fitted, n = self.fitted, min(n, len(allowed))
        best = Ranking(np.empty((len(users), n), np.int32), np.empty((len(users), n), SINGLE))
        by_picks = by == "relevance" and fitted.picks is not None
        vectors = self._relevance_vectors if by_picks else fitted.item_vectors[:-1]
        offsets = np.where(allowed, 0, -np.inf).astype(SINGLE)
        popular = (fitted.item_counts / fitted.item_counts.max())[:, None].astype(SINGLE)

        def rank_batch(group: Group | None, rows: Rows, queries: Array) -> Ranking:
            candidates = vectors
            if by == "popularity" or (group is None and fitted.settings.implicit):
                queries, candidates = np.ones((rows.height, 1), SINGLE), popular
            elif self._by_neighbours:  # Each user's corrections are one more column.
                queries = np.hstack([queries, np.eye(rows.height, neighbours.BATCH, dtype=SINGLE)])
                candidates = np.hstack([vectors, self._corrections(rows, queries)[:-1]])
            if by_picks:
                queries = np.hstack([self._pick_queries(rows), queries * _RATING_SHARE])
            return self.top(queries, candidates, offsets, n, None if rated else rows)

        def rank_group(group: Group | None, places: Array, own: Array) -> None:
            rows, queries = fitted.rows_in(group), fitted.vectors_in(group)
            batches = tiles(0, len(own), neighbours.BATCH if self._by_neighbours else _QUERIES)

            def work(first: int, last: int) -> None:
                for start, stop in batches[first:last]:
                    chosen, at = own[start:stop], places[start:stop]
                    found = rank_batch(group, rows.take(chosen), queries[chosen])
                    best.candidates[at], best.scores[at] = found

            self._threads.parallel("cf-rank", work, lanes(len(batches), self._threads.threads))

        with single_threaded_blas():
            for found in fitted.by_group(users):
                rank_group(*found)
        return best

    def top(
        self, queries: Array, vectors: Array, offsets: Array, n: int, barred: Rows | None
    ) -> Ranking:
        size = max(_CANDIDATES * _QUERIES // max(len(queries), 16), _CANDIDATES)
        starts = np.append(np.arange(0, len(vectors), size), len(vectors))
        ones = np.ones(size, SINGLE)

        def block(number: int) -> Block:
            own = slice(*starts[number : number + 2])
            return Block(vectors[own], ones, offsets[own])

        return top_n(self._one, starts, block, queries, None, n, barred=barred and barred[:2])

    def _as_ratings(self, scores: Array) -> Array:
        ratings: Array = scores.astype(float) * self.layout.scale + self.layout.mean
        clips = self.fitted.settings.clip and self.layout.biased
        return ratings.clip(*self.fitted.facts.bounds, out=ratings) if clips else ratings

    @cached_property
    def _relevance_vectors(self) -> Array:
        assert self.fitted.picks
        return np.hstack([self.fitted.picks.outputs, self.fitted.item_vectors[:-1]])

    @cached_property
    def _pick_gram(self) -> Array:
        assert self.fitted.picks
        outputs = self.fitted.picks.outputs[: self.fitted.facts.fitted_items].astype(float)
        return np.asarray(outputs.T @ outputs)

    def _pick_queries(self, rows: Rows) -> Array:
        assert self.fitted.picks
        queries = self.fitted.picks.queries(rows)
        norms = ((queries @ self._pick_gram) * queries).sum(1, keepdims=True) ** 0.5
        return np.asarray(queries / norms.clip(1e-30), SINGLE)

    def _adjusted(
        self, scores: Array, group: Group, own: Array, items: Array, times: Array | None
    ) -> Array:
        """The terms that depend on the users' histories."""
        fitted, layout = self.fitted, self.layout
        users, owners = np.unique(own, return_inverse=True)
        rows, vectors = fitted.rows_in(group).take(users), fitted.vectors_in(group)[users]
        ratings, known = (
            layout.standardized(rows.values),
            estimates(rows, vectors, fitted.item_vectors),
        )
        if self._by_neighbours:
            for batch, at in _places(owners // neighbours.BATCH):
                chosen = np.arange(len(users))[batch * neighbours.BATCH :][: neighbours.BATCH]
                corrections = self._corrections(rows.take(chosen), vectors[chosen])
                scores[at] += corrections[items[at], owners[at] % neighbours.BATCH]
        if times is not None:
            scores += drift(fitted.facts.drift, rows, ratings - known, owners, times)
        profile, bounds = (
            fitted.settings.profile,
            layout.standardized(np.array(fitted.facts.bounds)),
        )
        for user, at in _places(owners) if profile else ():
            history = slice(*rows.starts[user : user + 2])
            if profile == "histogram":
                scores[at] = profiles.histogram(scores[at], ratings[history], known[history])
            elif profile == "dirichlet":
                scores[at] = profiles.dirichlet(scores[at], ratings[history], bounds)
            else:
                scores[at] = profiles.response(scores[at], vectors[user, layout.size :])
        return scores

    def _corrections(self, rows: Rows, vectors: Array) -> Array:
        asking = self._as_residuals(rows, vectors[:, : self.layout.width].copy())
        return neighbours.corrections(asking, self._everyone, len(self.fitted.items) + 1)

    def _everyone(self) -> Iterator[Rows]:
        fitted = self.fitted
        for number, (group, _, own) in enumerate(self._groups):

            def make(group: Group | None = group, own: Array = own) -> tuple[Array, ...]:
                return self._as_residuals(
                    fitted.rows_in(group).take(own), fitted.vectors_in(group)[own]
                )[:3]

            yield Rows(*fitted.cache.get((self, number), make))

    @cached_property
    def _groups(self) -> list[tuple[Group | None, Array, Array]]:
        return list(self.fitted.by_group(np.arange(len(self.fitted.users))))

    def _as_residuals(self, rows: Rows, vectors: Array) -> Rows:
        return rows._replace(values=self.layout.residuals(rows, vectors, self.fitted.item_vectors))


def _places(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each key from 0 up, and where it occurs."""
    order = keys.argsort(kind="stable")
    edges = keys[order].searchsorted(np.arange(keys.max() + 2))
    return enumerate(order[first:last] for first, last in pairwise(edges))
