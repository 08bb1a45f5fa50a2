"""Measuring a model on ratings that it has not seen, and holding some out for that."""

import logging
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ritz.pipeline.arguments import check_choice
from ritz.pipeline.cf.fitted import Fitted
from ritz.pipeline.cf.ranking import rank
from ritz.pipeline.cf.scoring import predict
from ritz.pipeline.cf.sources import batches_of
from ritz.storage.errors import InputError
from ritz.storage.ids import Ids
from ritz.storage.ratings import Ratings, Rows, Shard
from ritz.storage.readers.ratings.columns import Reading
from ritz.storage.sharding import Numbered
from ritz.storage.sources import Array
from ritz.tasks.cf.vectors import ITEMS, USERS

logger = logging.getLogger("ritz")

SPLITS = ("random", "time")
MOST_RANKED = 20_000
"""Rankings are measured on an even sample of at most this many users."""


class Pairs(NamedTuple):
    """By number, with -1 for an id that is not known."""

    users: Array
    items: Array
    values: Array
    times: Array | None

    @classmethod
    def of(cls, rows: Rows) -> "Pairs":
        return cls(rows.owners, rows.columns, rows.values, rows.times)

    @classmethod
    def read(cls, source: Any, reading: Reading, users: Ids, items: Ids) -> "Pairs":
        batches = [
            (users.find(Ids.from_arrow(raters)), items.find(Ids.from_arrow(rated)), *rest)
            for raters, rated, *rest in batches_of(source, reading)
        ]
        if not batches:
            raise InputError("there are no ratings to measure on")
        columns: Any = (
            None if own[0] is None else np.concatenate(own) for own in zip(*batches, strict=True)
        )
        return cls(*columns)


def evaluate(
    fitted: Fitted, test: Pairs, n: int = 10, threshold: float | None = None
) -> dict[str, Any]:
    users, items = fitted.known(USERS, test.users), fitted.known(ITEMS, test.items)
    figures: dict[str, Any] = {"rmse": None, "mae": None, "count": len(users)}
    if not fitted.settings.implicit:
        errors = predict(fitted, users, items, test.times) - test.values
        figures |= {"rmse": float(np.mean(errors**2) ** 0.5), "mae": float(np.abs(errors).mean())}
    seen = _seen(fitted, users, items)
    if seen.any():
        logger.warning(
            "%s of the test pairs are also among the model's ratings, which flatters its errors. "
            "They are left out of the ranking figures.",
            f"{seen.sum():,}",
        )
    relevant = (users >= 0) & (items >= 0) & ~seen
    if threshold is not None:
        relevant &= test.values >= threshold
    figures |= _ranking_figures(fitted, _keys(users[relevant], items[relevant]), n)
    unknown = {"unknown_users": users < 0, "unknown_items": items < 0, "seen": seen}
    return figures | {name: int(marks.sum()) for name, marks in unknown.items()}


def check_holdout(holdout: Any, split: str) -> None:
    check_choice("split", split, SPLITS)
    if isinstance(holdout, numbers.Real) and not 0 < float(holdout) < 1:
        raise InputError(
            f"holdout must be a share between 0 and 1, or a file of pairs, not {holdout}"
        )


def hold_out(data: Numbered, holdout: Any, split: str, seed: int) -> tuple[Numbered, Rows]:
    """Split off a share of the ratings, or those of some listed pairs such as Netflix's probe."""
    ratings = data.ratings
    if isinstance(holdout, numbers.Real):
        choose = (
            _latest(ratings, float(holdout)) if split == "time" else _random(float(holdout), seed)
        )
    else:
        reading = Reading(rating=False, time=False, rated=False)
        choose = _listed(Pairs.read(holdout, reading, data.users, data.items))
    held = sum(int(choose(shard, rows).sum()) for shard, rows in ratings.loaded(timed=True))
    if not 0 < held < ratings.size:
        raise InputError(
            f"the holdout takes {held:,} of the {ratings.size:,} ratings; choose another"
        )
    kept, test = ratings.split(choose)
    return data._replace(ratings=kept), test


_Chooser = Callable[[Shard, Rows], Array]


def _random(share: float, seed: int) -> _Chooser:
    return lambda shard, rows: (
        np.random.default_rng([seed, shard.start, 1]).random(shard.size) < share
    )


def _latest(ratings: Ratings, share: float) -> _Chooser:
    step = ratings.size // 10**6 + 1
    times = np.concatenate(
        [rows.times_or_nan[::step].copy() for _, rows in ratings.loaded(timed=True)]
    )
    if np.isnan(times).all():
        raise InputError("a time split needs times; name their column with time= or --time")
    cut = np.nanquantile(times, 1 - share, method="lower")
    return lambda shard, rows: rows.times_or_nan > cut


def _listed(pairs: Pairs) -> _Chooser:
    known = (pairs.users >= 0) & (pairs.items >= 0)
    keys = np.sort(_keys(pairs.users[known], pairs.items[known]))
    return lambda shard, rows: _among(_keys(rows.owners + shard.start, rows.columns), keys)


def _keys(users: Array, items: Array) -> Array:
    keys: Array = users.astype(np.int64) << 32 | items
    return keys


def _among(keys: Array, ordered: Array) -> Array:
    if not len(ordered):
        return np.zeros(keys.shape, bool)
    found: Array = ordered[ordered.searchsorted(keys).clip(max=len(ordered) - 1)] == keys
    return found


def _seen(fitted: Fitted, users: Array, items: Array) -> Array:
    seen = np.zeros(len(users), bool)
    for group, places, own in fitted.by_group(users):
        rows = fitted.rows_in(group)
        seen[places] = _among(_keys(own, items[places]), np.sort(_keys(rows.owners, rows.columns)))
    return seen


def _ranking_figures(fitted: Fitted, keys: Array, n: int) -> dict[str, Any]:
    """Means over users of recall and nDCG at `n`, for the model and for the most popular items."""
    keys = np.sort(keys)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    users, wanted = np.unique(keys >> 32, return_counts=True)
    users, wanted = (x[:: -(-len(x) // MOST_RANKED) or 1] for x in (users, wanted))
    figures: dict[str, Any] = {"n": n, "ranked_users": len(users)}
    for prefix, by in (("", "relevance"), ("popular_", "popularity")):
        top = rank(fitted, users, n, by, fitted.item_counts > 0).candidates
        hits, gains = (
            _among(_keys(users[:, None], top), keys),
            1 / np.log2(np.arange(top.shape[1]) + 2),
        )
        ideal = gains.cumsum()[wanted.clip(max=len(gains)) - 1]
        for name, values in (("recall", hits.sum(1) / wanted), ("ndcg", hits @ gains / ideal)):
            figures[prefix + name] = float(values.mean()) if len(users) else None
    return figures
