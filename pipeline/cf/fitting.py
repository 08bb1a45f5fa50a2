"""From a source of ratings to a fitted model."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from crc32c import crc32c

from ritz.pipeline.cf.assembly import assemble
from ritz.pipeline.cf.baselines import Baseline
from ritz.pipeline.cf.catalog import traits_of
from ritz.pipeline.cf.evaluation import Pairs, evaluate
from ritz.pipeline.cf.fitted import Fitted
from ritz.pipeline.cf.holdouts import hold_out
from ritz.pipeline.cf.settings import BASELINES, Settings
from ritz.pipeline.session import Session
from ritz.storage.chunks import bytes_of
from ritz.storage.display import format_bytes
from ritz.storage.errors import InputError, MemoryBudgetError
from ritz.storage.matrices.ingest import Resources
from ritz.storage.models.bundles import Bundle
from ritz.storage.models.ratings import Ratings, Rows
from ritz.storage.models.sharding import Numbered, transposed
from ritz.storage.parts import Workshop
from ritz.storage.scratch import Scratch
from ritz.storage.sources import Array
from ritz.storage.store import digest
from ritz.tasks.cf.alternating import Als
from ritz.tasks.cf.completion import SoftImpute
from ritz.tasks.cf.descent import Batch, Sgd, Stagewise
from ritz.tasks.cf.gibbs import Gibbs
from ritz.tasks.cf.implicit import ImplicitAls
from ritz.tasks.cf.picks import Picks, fit_picks, user_features
from ritz.tasks.cf.relatedness import Relatedness
from ritz.tasks.cf.trainer import Figures, Problem, Trainer, WarmStart
from ritz.tasks.cf.training import train
from ritz.tasks.cf.vectors import ITEMS, SINGLE, USERS, Layout, pair_estimates
from ritz.tasks.execution.cache import Cache
from ritz.tasks.execution.journal import Journal
from ritz.tasks.execution.memory import LIBRARY_BYTES
from ritz.tasks.execution.team import Team
from ritz.tasks.execution.threads import single_threaded_blas
from ritz.tasks.kernels.descent import KNOTS

_TRAINERS: dict[str, Callable[[Problem], Trainer]] = {
    "gibbs": Gibbs,
    "als": Als,
    "sgd": Sgd,
    "stagewise": Stagewise,
    "batch": Batch,
    "neighbours": Als,  # With no factors, it gives the biases that the neighbours correct.
}
_COPIES = {"sgd": 1, "stagewise": 1, "als": 2, "gibbs": 5}
"""How many times over a method holds all the vectors. The rest need 10."""

_TRAINING_SETTINGS = ("seed", "epochs", "penalty", "step", "confidence")
_WATCHED = 20_000


@dataclass
class Fit:
    session: Session
    data: Numbered
    settings: Settings
    catalog: Bundle | None
    warm: Fitted | None = None
    watched: Rows | None = None
    """Held-out ratings, whose error is reported at each epoch. Training never sees them."""

    def run(self) -> Fitted:
        started, session, ratings = time.perf_counter(), self.session, self.data.ratings
        folders = [ratings.workshop.folder] if ratings.workshop else []
        with (
            session.team_over(folders) as team,
            self._transposer() as by_item,
            single_threaded_blas(),
        ):
            team.site.set_aside(self._needed_bytes())
            picks = None if self.settings.implicit else fit_picks(team, ratings, self.settings.seed)
            trainer = self._trainer(self._problem(team, picks, by_item))
            identity = self._identity(trainer)
            with Scratch(session.root, identity) as scratch:
                resumed_after = train(trainer, Journal(scratch, identity), self._watch)
            cache = Cache(session.capacity // 8)
            fitted = assemble(self.data, self.settings, trainer, picks, self.catalog, cache)
        report = {
            "method": self.settings.method,
            "k": self.layout.k,
            "users": int(np.count_nonzero(ratings.counts)),
            "items": int(np.count_nonzero(ratings.column_counts)),
            "ratings": ratings.size,
            "repeats": self.data.repeats,
            "epochs": len(fitted.facts.history),
            "resumed_after": resumed_after,
            "workers": session.workers.count if session.workers else 0,
            "seconds": time.perf_counter() - started,
        }
        return fitted.with_facts(report=report)

    def measured(self, holdout: Any, split: str, refit: bool) -> Fitted:
        """Fit without a holdout and measure on it; then, to `refit`, fit again on everything."""
        kept, test = hold_out(self.data, holdout, split, self.settings.seed)
        fitted = replace(self, data=kept, watched=test).run()
        figures = {"split": split} | evaluate(fitted, Pairs.of(test))
        history = fitted.facts.history
        if refit:
            del fitted, kept  # Their memory is needed.
            fitted = self.run()
        return fitted.with_facts(history=history, report=fitted.facts.report | {"holdout": figures})

    @cached_property
    def layout(self) -> Layout:
        settings, ratings = self.settings, self.data.ratings
        if settings.implicit:
            return Layout(settings.factors, biased=False)
        scale = ratings.deviation if ratings.deviation > 1e-30 else 1.0
        knots = KNOTS * (settings.profile == "response")
        return Layout(settings.factors, ratings.mean * settings.center, scale, knots=knots)

    def _needed_bytes(self) -> int:
        ratings, method = self.data.ratings, self.settings.method
        vector = self.layout.width * SINGLE.itemsize
        each_row = vector * _COPIES.get(method, 10) + 50 + 250 * (method == "gibbs")
        each_item = 3 * vector + 1000  # Sums over shards, and the space of who rated what.
        each_rating = 0 if ratings.workshop else 28
        needed = sum(ratings.shape) * each_row + ratings.shape[1] * each_item
        needed += ratings.size * each_rating
        if needed > 0.8 * self.session.capacity:
            raise MemoryBudgetError(
                f"{ratings.shape[0]:,} users and {ratings.shape[1]:,} items with k={self.layout.k} "
                f"need {format_bytes(needed / 0.8 + LIBRARY_BYTES)} by the method {method}; raise "
                "`memory` or lower k. The method sgd needs least"
            )
        return needed

    @contextmanager
    def _transposer(self) -> Iterator[Callable[[], Ratings]]:
        session, ratings = self.session, self.data.ratings
        with Scratch(session.root) as scratch:
            workshop = ratings.workshop and Workshop(session.root)
            resources = Resources(session.capacity // 2, session.threads, scratch)
            try:
                yield lambda: transposed(replace(ratings, workshop=workshop), resources)
            finally:
                if workshop:
                    workshop.close()

    def _problem(self, team: Team, picks: Picks | None, by_item: Callable[[], Ratings]) -> Problem:
        settings, ratings = self.settings, self.data.ratings
        traits = traits_of(self.catalog, self.data.items, required=True)
        features = None
        if picks and settings.method == "gibbs":
            item_features = picks.item_features(slice(None), ratings.column_counts, traits)
            features = user_features(team, ratings, picks), item_features
        if settings.relatedness and not traits.any():
            raise InputError(
                "`relatedness` needs genres; give a table of them with items= or --items"
            )
        relatedness = Relatedness(traits, settings.relatedness) if settings.relatedness else None
        given = {name: getattr(settings, name) for name in _TRAINING_SETTINGS}
        given |= {"features": features, "relatedness": relatedness, "warm": self._start()}
        return Problem(team, ratings, by_item, self.layout, **given)

    def _start(self) -> WarmStart | None:
        warm, layout = self.warm, self.layout
        if warm is None or self.settings.method in BASELINES:
            return None
        same = replace(warm.layout, mean=layout.mean, scale=layout.scale) == layout
        if not same or warm.settings.method != self.settings.method:
            raise InputError(
                f"`warm_start` has the method {warm.settings.method}, k={warm.layout.k}, implicit="
                f"{warm.settings.implicit} and profile={warm.settings.profile}; use the same"
            )
        items = layout.blank(ITEMS, len(self.data.items))
        items[:] = warm.item_vectors[warm.items.find(self.data.items)]
        users = warm.user_vectors(warm.users.find(self.data.users))
        return WarmStart((users, items), (warm.prior(USERS), warm.prior(ITEMS)))

    def _trainer(self, problem: Problem) -> Trainer:
        method, session = self.settings.method, self.session
        if self.settings.implicit:
            return ImplicitAls(problem)
        if method in _TRAINERS:
            return _TRAINERS[method](problem)
        if method == "soft-impute":
            return SoftImpute(problem, self.settings.center)
        resources = {"memory": session.asked, "scratch": session.root and session.root.url}
        return Baseline(problem, method != "svd-zeros", resources)

    def _identity(self, trainer: Trainer) -> str:
        """Stands for the data, the settings and the starting point."""
        given = trainer.state["items"], traits_of(self.catalog, self.data.items)
        facts = self.data.ratings.digest, self.settings, [crc32c(bytes_of(x)) for x in given]
        return digest(facts)

    @cached_property
    def _sample(self) -> tuple[Array, Array, Array]:
        assert self.watched
        step = len(self.watched.values) // _WATCHED + 1
        users, items, values = (column[::step].copy() for column in Pairs.of(self.watched)[:3])
        return users, items, self.layout.standardized(values)

    def _watch(self, trainer: Trainer) -> Figures:
        if self.watched is None or trainer.resident or self.settings.implicit:
            return {}
        users, items, targets = self._sample
        estimates = pair_estimates(trainer.state["users"], users, trainer.state["items"], items)
        return {"validation_rmse": float(np.mean((estimates - targets) ** 2) ** 0.5)}
