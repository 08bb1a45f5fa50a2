"""The methods side by side, on one holdout of the user's ratings."""

import logging
from collections.abc import Sequence
from typing import Any

import pandas

from ritz.pipeline.cf.catalog import make_catalog
from ritz.pipeline.cf.evaluation import Pairs, evaluate
from ritz.pipeline.cf.fitting import Fit
from ritz.pipeline.cf.holdouts import hold_out
from ritz.pipeline.cf.loading import load
from ritz.pipeline.cf.settings import BASELINES, METHODS, Settings
from ritz.pipeline.session import Session
from ritz.storage.readers.ratings.columns import Reading

logger = logging.getLogger("ritz")

_SIMPLEST_FIRST = [*BASELINES, *(name for name in METHODS[::-1] if name not in BASELINES)]
_SLOWEST_NEIGHBOURS = 10**11
"""Users times ratings. That takes about a minute."""


def compare(
    session: Session,
    settings: Settings,
    methods: Sequence[str] | None,
    source: Any,
    reading: Reading,
    items: Any,
    holdout: Any,
    split: str,
) -> Any:
    usual = ["als"] if settings.implicit else _SIMPLEST_FIRST
    names = [methods] if isinstance(methods, str) else methods or usual
    chosen = [settings.for_method(name) for name in names]
    catalog = None if items is None else make_catalog(items, reading.encoding)
    data, test = hold_out(
        load(session, source, reading, settings.implicit), holdout, split, settings.seed
    )
    rows = []
    for own in chosen:
        too_slow = len(data.users) * data.ratings.size > _SLOWEST_NEIGHBOURS
        if own.method == "neighbours" and too_slow and not methods:
            logger.warning("Leaving out neighbours, which would take long; name it to include it.")
            continue
        fitted = Fit(session, data, own, catalog).run()
        figures = evaluate(fitted, Pairs.of(test))
        measured = {name: figures[name] for name in ("rmse", "mae", "recall", "ndcg")}
        rows.append({"method": own.method} | measured | {"seconds": fitted.facts.report["seconds"]})
        del fitted
    popular = {name: figures[f"popular_{name}"] for name in ("recall", "ndcg")}
    return pandas.DataFrame([*rows, {"method": "most popular"} | popular])
