"""Setting ratings aside to measure on."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from ritz.pipeline.arguments import check_choice
from ritz.pipeline.cf.evaluation import Pairs, among, pair_keys
from ritz.storage.errors import InputError
from ritz.storage.models.ratings import Ratings, Rows, Shard
from ritz.storage.models.sharding import Numbered
from ritz.storage.readers.ratings.columns import Reading
from ritz.storage.sources import Array

SPLITS = ("random", "time")

_Chooser = Callable[[Shard, Rows], Array]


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
    keys = np.sort(pair_keys(pairs.users[known], pairs.items[known]))
    return lambda shard, rows: among(pair_keys(rows.owners + shard.start, rows.columns), keys)
