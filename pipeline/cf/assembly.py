"""Putting a model together from what training left."""

from typing import Any

import numpy as np

from ritz.pipeline.cf.fitted import Facts, Fitted, Group
from ritz.pipeline.cf.settings import BASELINES, Settings
from ritz.storage.errors import ConvergenceError
from ritz.storage.models.bundles import Bundle
from ritz.storage.models.sharding import Numbered
from ritz.storage.sources import Array
from ritz.tasks.cf.drift import fit_drift
from ritz.tasks.cf.picks import Picks
from ritz.tasks.cf.trainer import SIDES, Trainer
from ritz.tasks.cf.vectors import ITEMS, SINGLE, USERS
from ritz.tasks.execution.cache import Cache

_MOST_RARE = 20_000


def assemble(
    data: Numbered,
    settings: Settings,
    trainer: Trainer,
    picks: Picks | None,
    catalog: Bundle | None,
    cache: Cache,
) -> Fitted:
    ratings, layout, priors = data.ratings, trainer.layout, trainer.priors()
    users, items = trainer.state["users"], trainer.state["items"]
    if not np.isfinite(users.sum() + items.sum()):
        raise ConvergenceError("training gave numbers that are not finite; raise `penalty`")
    strangers = np.vstack([_stranger(trainer, USERS), _stranger(trainer, ITEMS)])
    users[ratings.counts == 0], items[ratings.column_counts == 0] = strangers

    for_folding: dict[str, Any] = {"strangers": strangers}
    for name, prior in zip(("user", "item"), priors, strict=True):
        for_folding[f"{name}_precision"] = prior.precision.astype(SINGLE)
        for_folding[f"{name}_pulls"] = prior.pulls
    of_items = {
        "vectors": items,
        "counts": ratings.column_counts,
        **(picks._asdict() if picks else {}),
    }
    bundles = {
        "users": Bundle.of(ids=data.users.stored, counts=ratings.counts),
        "items": Bundle.of(ids=data.items.stored, **of_items),
        "priors": Bundle.of(**for_folding),
    } | ({"catalog": catalog} if catalog else {})
    groups = [Group(one, Bundle.of(vectors=users[one.start : one.stop])) for one in ratings.shards]

    uses_time = ratings.timed and layout.biased and settings.method not in BASELINES
    facts = Facts(
        bounds=list(ratings.bounds),
        priors=[[prior.ridge, prior.power, prior.confidence] for prior in priors],
        history=trainer.state["history"],
        report={},
        drift=fit_drift(ratings, layout, users, items) if uses_time else [],
        fitted_items=len(items),
    )
    return Fitted(settings, layout, facts, groups, None, bundles, cache)


def _stranger(trainer: Trainer, side: int) -> Array:
    """Someone unknown is most like those with fewest ratings, if there are enough to tell."""
    counts, free = trainer.problem.counts(side), trainer.layout.free(side)
    rated = np.flatnonzero(counts)
    rare = rated[counts[rated] <= np.quantile(counts[rated], 0.1)][:_MOST_RARE]
    stranger = trainer.layout.blank(side, 1)
    stranger[0, free] = trainer.state[SIDES[side]][rare][:, free].sum(0, float) / (len(rare) + 20)
    return stranger
