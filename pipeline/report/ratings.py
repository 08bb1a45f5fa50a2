"""The exhibits of a recommender."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from ritz.pipeline.cf.model import Recommender
from ritz.pipeline.report.drawing import MOST_POINTS, literal, panels, scatter_by_label, score_chart
from ritz.pipeline.report.page import Exhibit
from ritz.storage.errors import InputError

_COMPARED_RATINGS = 30_000
_QUICK_METHODS = ("means", "svd-shifted", "sgd", "als")
_NAMED_ITEMS = 25


def exhibits(model: Recommender) -> Iterator[Exhibit]:
    if len(model.history) > 1:
        yield _learning_curve(model)
    yield _methods(model)
    if min(model.item_factors.shape) > 1:
        yield _items(model)


def _learning_curve(model: Recommender) -> Exhibit:
    history, (figure, (axes,)) = pd.DataFrame(model.history), panels()
    for column, name in (("rmse", "training"), ("validation_rmse", "held out")):
        if column in history:
            known = history.dropna(subset=column)
            axes.plot(known["epoch"], known[column], label=name)
    axes.set(xlabel="epoch", ylabel="RMSE")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right upper")
    return Exhibit("learning curve", f"Of the method {model.settings.method}.", figure)


def _methods(model: Recommender) -> Exhibit:
    order = np.random.default_rng(0).permutation(np.flatnonzero(model.user_counts))
    count = model.user_counts[order].cumsum().searchsorted(_COMPARED_RATINGS) + 1
    ratings, own = model.ratings_of(model.users[order[:count]]), model.settings
    methods = [] if own.implicit else [name for name in _QUICK_METHODS if name != own.method]
    try:
        table = Recommender(implicit=own.implicit).compare(ratings, [*methods, own.method])
    except InputError:
        return Exhibit("methods compared", "There are too few ratings to hold some out.", [])
    caption = (
        f"At their defaults, on {len(ratings):,} of the ratings with a tenth held out. "
        "A compare stage, or ritz cf compare, tries every method on all of them."
    )
    return Exhibit("methods compared", caption, score_chart(table.to_dict("records")))


def _items(model: Recommender) -> Exhibit:
    # The factors of rarely rated items stay near zero, so they would only blot the middle.
    shown = np.argsort(-model.item_counts.astype(int), kind="stable")[: MOST_POINTS // 4]
    factors = model.item_factors[shown]
    u, s, _ = np.linalg.svd(factors - factors.mean(axis=0), full_matrices=False)
    points, genres, titles = u[:, :2] * s[:2], model.genres, model.titles
    ids, (figure, (axes,)) = model.items, panels(1, 5.2)
    labels = [(genres[item] or "").split("|")[0] if genres else "" for item in shown]
    scatter_by_label(figure, [(axes, *points.T)], labels)
    room, named = np.ptp(points, axis=0) * (0.22, 0.06), np.empty((0, 2))
    for item, point in zip(shown[:_NAMED_ITEMS], points, strict=False):
        if not (np.abs(named - point) <= room).all(axis=1).any():
            named, name = np.vstack([named, point]), (titles and titles[item]) or ids[item]
            box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
            axes.annotate(
                literal(name),
                point,
                (0, 4),
                textcoords="offset points",
                ha="center",
                size=8,
                bbox=box,
            )
    caption = f"The {len(shown):,} most rated, along the two main directions of their factors."
    return Exhibit("items", caption, figure)
