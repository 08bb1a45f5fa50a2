"""Predictions by number. -1 is a user or an item that the model does not know."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from ritz.pipeline.cf.fitted import Fitted, Group
from ritz.storage.models.ratings import Rows
from ritz.storage.sources import Array
from ritz.tasks.cf import neighbours, profiles
from ritz.tasks.cf.drift import drift
from ritz.tasks.cf.vectors import estimates, pair_estimates
from ritz.tasks.execution.team import in_lanes

_THREAD_PAIRS = 50_000


def predict(fitted: Fitted, users: Array, items: Array, times: Array | None = None) -> Array:
    layout, settings, ratings = fitted.layout, fitted.settings, np.empty(len(users))
    times = times if fitted.facts.drift else None
    by_history = times is not None or settings.profile or settings.method == "neighbours"
    bounds = fitted.facts.bounds if settings.clip and layout.biased else (-np.inf, np.inf)

    def predict_lane(first: int, last: int) -> None:
        for group, places, rows in fitted.by_group(users[first:last]):
            places += first
            own = items.take(places)
            scores = pair_estimates(fitted.vectors_in(group), rows, fitted.item_vectors, own)
            if group and by_history:
                _adjust(fitted, scores, group, rows, own, None if times is None else times[places])
            elif layout.biased and not group:
                scores[own < 0] = 0
            ratings[places] = (scores.astype(float) * layout.scale + layout.mean).clip(*bounds)

    in_lanes("cf-predict", predict_lane, len(users), len(users) // _THREAD_PAIRS)
    return ratings


def neighbours_corrections(fitted: Fitted, rows: Rows, vectors: Array) -> Array:
    """What the method "neighbours" adds: a row for each item, and a column for each user here."""
    asking = _as_residuals(fitted, rows, vectors)
    return neighbours.corrections(asking, partial(_all_residuals, fitted), len(fitted.items) + 1)


def _adjust(
    fitted: Fitted, scores: Array, group: Group, own: Array, items: Array, times: Array | None
) -> None:
    """Add to a group's standardized scores the terms that depend on the users' histories."""
    layout, profile = fitted.layout, fitted.settings.profile
    users, owners = np.unique(own, return_inverse=True)
    rows, vectors = fitted.rows_in(group).take(users), fitted.vectors_in(group)[users]
    ratings, fits = layout.standardized(rows.values), estimates(rows, vectors, fitted.item_vectors)
    if fitted.settings.method == "neighbours":
        for batch, at in _places(owners // neighbours.BATCH):
            chosen = np.arange(len(users))[batch * neighbours.BATCH :][: neighbours.BATCH]
            corrections = neighbours_corrections(fitted, rows.take(chosen), vectors[chosen])
            scores[at] += corrections[items[at], owners[at] % neighbours.BATCH]
    if times is not None:
        scores += drift(fitted.facts.drift, rows, ratings - fits, owners, times)
    bounds = layout.standardized(np.array(fitted.facts.bounds))
    for user, at in _places(owners) if profile else ():
        history = slice(*rows.starts[user : user + 2])
        if profile == "histogram":
            scores[at] = profiles.histogram(scores[at], ratings[history], fits[history])
        elif profile == "dirichlet":
            scores[at] = profiles.dirichlet(scores[at], ratings[history], bounds)
        else:
            scores[at] = profiles.response(scores[at], vectors[user, layout.size :])


def _all_residuals(fitted: Fitted) -> Iterator[Rows]:
    def residuals(group: Group | None, own: Array) -> tuple[Array, ...]:
        rows, vectors = fitted.rows_in(group).take(own), fitted.vectors_in(group)[own]
        return _as_residuals(fitted, rows, vectors)[:3]

    for group, _, own in fitted.by_group(np.arange(len(fitted.users))):
        yield Rows(*fitted.cache.get(("residuals", group), partial(residuals, group, own)))


def _as_residuals(fitted: Fitted, rows: Rows, vectors: Array) -> Rows:
    return rows._replace(values=fitted.layout.residuals(rows, vectors, fitted.item_vectors))


def _places(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each key from 0 up, and where it occurs."""
    order = keys.argsort(kind="stable")
    edges = keys[order].searchsorted(np.arange(keys.max() + 2))
    return enumerate(order[first:last] for first, last in pairwise(edges))
