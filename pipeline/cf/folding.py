"""Adding ratings to a model without training it again. Those who gave none do not change."""

from copy import copy
from dataclasses import replace

import numpy as np

from ritz.pipeline.cf.catalog import traits_of
from ritz.pipeline.cf.fitted import Fitted, Group
from ritz.pipeline.cf.loading import report_repeats
from ritz.storage.models.bundles import Bundle
from ritz.storage.models.ids import Ids
from ritz.storage.models.ratings import Rows, Shard
from ritz.storage.models.sharding import Numbered
from ritz.storage.plain import offsets
from ritz.storage.sources import Array
from ritz.tasks.cf.picks import Picks
from ritz.tasks.cf.solving import solve
from ritz.tasks.cf.vectors import ITEMS, USERS, aligned


def fold_in(fitted: Fitted, new: Numbered) -> Fitted:
    given = Rows.stacked([rows for _, rows in new.ratings.loaded(timed=True)])
    users, width = np.flatnonzero(given.counts).astype(np.int32), len(new.items)
    before = fitted.histories(np.where(users < len(fitted.users), users, -1))
    histories = _joined(before, given.take(users), width, fitted.settings.implicit)

    counts = np.pad(fitted.item_counts, (0, width - len(fitted.items)))
    had_none = counts == 0
    counts += np.bincount(histories.columns, minlength=width)
    counts -= np.bincount(before.columns, minlength=width)
    vectors, items = _solved(fitted, histories, np.flatnonzero(had_none & (counts > 0)), new.items)
    if fitted.settings.method == "gibbs":
        vectors += _surplus(fitted, users, before)

    users, histories, vectors = _with_recent(fitted, users, histories, vectors)
    recent = Group(Shard.of(0, histories, width, None), Bundle.of(vectors=vectors))
    new_users = new.users.take(np.arange(fitted.fitted_users, len(new.users)))
    changes = Bundle.of(users=users, new_users=new_users.stored, counts=counts)
    bundles = fitted.bundles | {"items": items, "changes": changes}
    return replace(fitted, recent=recent, bundles=bundles, cache=copy(fitted.cache))


def _joined(old: Rows, new: Rows, width: int, summed: bool) -> Rows:
    """Each row's old ratings followed by its new ones, less the repeats."""
    alternating = np.arange(2 * old.height).reshape(2, -1).T.ravel()
    both = Rows.stacked([old, new]).take(alternating)
    rows = both._replace(starts=both.starts[::2].copy()).without_repeats(width, summed)
    report_repeats(len(both.values) - len(rows.values), summed)
    return rows


def _with_recent(
    fitted: Fitted, users: Array, histories: Rows, vectors: Array
) -> tuple[Array, Rows, Array]:
    """These users and the others who have rated since the fit, in order."""
    others = np.flatnonzero(~np.isin(fitted.recent_users, users))
    if not len(others):
        return users, histories, vectors
    users = np.append(fitted.recent_users[others], users)
    histories = Rows.stacked([fitted.rows_in(fitted.recent).take(others), histories])
    vectors = np.vstack([fitted.vectors_in(fitted.recent)[others], vectors])
    order = users.argsort()
    return users[order], histories.take(order), vectors[order]


def _surplus(fitted: Fitted, users: Array, histories: Rows) -> Array:
    """How far known users' averaged draws are from a solve on the same ratings.

    Rare items' averages echo their raters', so a solve overfits. Only its change is trusted.
    """
    features = fitted.picks.user_features(histories) if fitted.picks else None
    prior = fitted.prior(USERS)
    solved = solve(histories, USERS, fitted.item_vectors, fitted.layout, prior, features)
    stored = fitted.user_vectors(np.where(histories.counts > 0, users, -1))
    surplus: Array = (stored - solved) * (histories.counts[:, None] > 0)
    return surplus


def _solved(fitted: Fitted, histories: Rows, fresh: Array, ids: Ids) -> tuple[Array, Bundle]:
    """The users' vectors, and the items' bundle with those of the `fresh` items."""
    layout, picks = fitted.layout, fitted.picks
    known = len(fitted.items)
    items = aligned(fitted.item_vectors[np.arange(len(ids)).clip(max=known)])
    is_fresh = np.isin(histories.columns, fresh)
    familiar = histories.where(~is_fresh)
    features = picks.user_features(familiar) if picks else None
    users = solve(familiar, USERS, items, layout, fitted.prior(USERS), features)
    if not len(fresh):
        return users, fitted.bundles["items"]

    raters, item_features = _transposed(histories.where(is_fresh), fresh), None
    if picks:
        picks = _with_items(picks, fresh, len(ids), raters, familiar)
        traits = traits_of(fitted.bundles.get("catalog"), ids.take(fresh))
        item_features = picks.item_features(fresh, raters.counts, traits)
    prior = fitted.prior(ITEMS)
    items[fresh] = solve(raters, ITEMS, users, layout, prior, item_features)
    users = solve(histories, USERS, items, layout, fitted.prior(USERS), features)
    own = {"vectors": items} | (picks._asdict() if picks else {})
    return users, Bundle.of(None, ids=ids.stored, **own)


def _transposed(rows: Rows, columns: Array) -> Rows:
    """A row for each of `columns`, which ascend and are all that `rows` has."""
    order = rows.columns.argsort(kind="stable")
    counts = np.bincount(columns.searchsorted(rows.columns), minlength=len(columns))
    return Rows(offsets(counts), rows.owners[order], rows.values[order])


def _with_items(picks: Picks, fresh: Array, count: int, raters: Rows, histories: Rows) -> Picks:
    more = count - len(picks.inputs)
    inputs = aligned(np.pad(picks.inputs, ((0, more), (0, 0))))
    scales = np.pad(picks.scales, (0, more), constant_values=1)
    inputs[fresh], scales[fresh] = picks.fold_items(raters, histories)
    return picks._replace(inputs=inputs, scales=scales)
