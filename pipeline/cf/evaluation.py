"""Measuring a model on ratings that it has not seen."""

import logging
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ritz.pipeline.cf.fitted import Fitted
from ritz.pipeline.cf.ranking import rank
from ritz.pipeline.cf.scoring import predict
from ritz.pipeline.cf.sources import batches_of
from ritz.storage.errors import InputError
from ritz.storage.models.ids import Ids
from ritz.storage.models.ratings import Rows
from ritz.storage.readers.ratings.columns import Reading
from ritz.storage.sources import Array
from ritz.tasks.cf.vectors import ITEMS, USERS

logger = logging.getLogger("ritz")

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
        reading = replace(reading, known=(users.arrow, items.arrow))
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
    figures |= _ranking_figures(fitted, pair_keys(users[relevant], items[relevant]), n)
    unknown = {"unknown_users": users < 0, "unknown_items": items < 0, "seen": seen}
    return figures | {name: int(marks.sum()) for name, marks in unknown.items()}


def pair_keys(users: Array, items: Array) -> Array:
    keys: Array = users.astype(np.int64) << 32 | items
    return keys


def among(keys: Array, ordered: Array) -> Array:
    if not len(ordered):
        return np.zeros(keys.shape, bool)
    found: Array = ordered[ordered.searchsorted(keys).clip(max=len(ordered) - 1)] == keys
    return found


def _seen(fitted: Fitted, users: Array, items: Array) -> Array:
    seen = np.zeros(len(users), bool)
    for group, places, own in fitted.by_group(users):
        raters, own = np.unique(own, return_inverse=True)
        rows = fitted.rows_in(group).take(raters)
        seen[places] = among(
            pair_keys(own, items[places]), np.sort(pair_keys(rows.owners, rows.columns))
        )
    return seen


def _ranking_figures(fitted: Fitted, keys: Array, n: int) -> dict[str, Any]:
    """Means over users of recall and nDCG at `n`, for the model and for the most popular items."""
    keys = np.sort(keys)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    users, wanted = np.unique(keys >> 32, return_counts=True)
    sample = slice(None, None, math.ceil(len(users) / MOST_RANKED) or 1)
    users, wanted = users[sample], wanted[sample]
    figures: dict[str, Any] = {"n": n, "ranked_users": len(users)}
    for prefix, by in (("", "relevance"), ("popular_", "popularity")):
        lists = rank(fitted, users, n, by, fitted.item_counts > 0).candidates
        hits = among(pair_keys(users[:, None], lists), keys)
        gains = 1 / np.log2(np.arange(lists.shape[1]) + 2)
        ideal = gains.cumsum()[wanted.clip(max=len(gains)) - 1]
        for name, values in (("recall", hits.sum(1) / wanted), ("ndcg", hits @ gains / ideal)):
            figures[prefix + name] = float(values.mean()) if len(users) else None
    return figures
