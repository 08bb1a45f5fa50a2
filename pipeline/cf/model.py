"""`ritz.Recommender`: fitting a model of ratings, adding to it and saving it."""

import os
import time
from collections.abc import Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from typing import Any, Self

from ritz.pipeline.cf.fitted import Fitted
from ritz.pipeline.cf.holdouts import check_holdout
from ritz.pipeline.cf.queries import Queryable
from ritz.pipeline.cf.settings import Settings
from ritz.storage.commit import committing
from ritz.storage.display import notebook_view
from ritz.storage.errors import InputError
from ritz.storage.folders import Location, folder_at
from ritz.storage.models.homes import Homes
from ritz.storage.readers.ratings.columns import Reading
from ritz.storage.store import Store, open_store
from ritz.tasks.execution.cache import Cache
from ritz.tasks.execution.memory import capacity_within, default_budget, parse_budget


class Recommender(Queryable):
    """Collaborative filtering: predicted ratings, recommendations and similar items.

    k: the number of factors. By default 30, 62 for "sgd", and 64 for implicit feedback.
    method: "gibbs" learns its own regularization. docs/ratings.md has the others.
    implicit: the ratings are counts of clicks or plays, and may be left out.
    epochs: passes over the ratings. "sgd" stops sooner if more would not help.
    penalty, step, confidence, relatedness, profile, center: for some methods only.
    clip: keep predictions within the range of the ratings.
    seed, memory, scratch: as in `ritz.svd`.
    """

    def __init__(
        self,
        k: int | None = None,
        *,
        method: str | None = None,
        implicit: bool = False,
        epochs: int | None = None,
        penalty: float | None = None,
        step: float | None = None,
        confidence: float | None = None,
        relatedness: float | None = None,
        profile: str | None = None,
        center: bool = True,
        clip: bool = True,
        seed: int = 0,
        memory: int | str | None = None,
        scratch: Location | None = None,
    ) -> None:
        self._method_is_open = method is None and not implicit
        method = method or ("als" if implicit else "gibbs")
        numbers = epochs, penalty, step, confidence, relatedness
        self.settings = Settings(k, method, implicit, *numbers, profile, center, clip, seed)
        self.memory, self.scratch = parse_budget(memory), scratch
        self._ready: Fitted | None = None
        self._homes = Homes()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_homes": copy(self._homes)}

    def __repr__(self) -> str:
        about = f"{self.settings.method}, k={self.settings.factors}"
        if self._ready is None:
            return f"<ritz Recommender, {about}, not fitted>"
        users, items = len(self._fitted.users), len(self._fitted.items)
        return f"<ritz Recommender of {users:,} users and {items:,} items, {about}>"

    def _repr_html_(self) -> str:
        facts = self.report if self._ready else {"method": self.settings.method, "fitted": False}
        return notebook_view("ritz Recommender", {n: x for n, x in facts.items() if n != "holdout"})

    @classmethod
    def open(
        cls, store: Store, memory: int | str | None = None, scratch: Location | None = None
    ) -> Self:
        model = cls(memory=memory, scratch=scratch)
        model._read(store)
        return model

    @staticmethod
    def describe(store: Store) -> dict[str, Any]:
        header = store.header
        report, settings = header["facts"]["report"], header["settings"]
        facts = {"ratings": header["ratings"]} | {
            name: report[name] for name in ("k", "epochs", "repeats", "seconds")
        }
        measured = {
            name: report["holdout"][name]
            for name in ("rmse", "mae", "recall", "ndcg")
            if "holdout" in report
        }
        return (
            dict(settings) | facts | {f"holdout_{name}": value for name, value in measured.items()}
        )

    @classmethod
    def arrays(cls, stored: "Store | Recommender") -> dict[str, Any]:
        model = cls.open(stored) if isinstance(stored, Store) else stored
        names = [
            f"{side}_{name}"
            for side in ("user", "item")
            for name in ("factors", "biases", "counts")
        ]
        labels = {
            "users": model.users.tolist(),
            "items": model.items.tolist(),
            "mean": [model.mean],
        }
        titles = model.titles and [title or "" for title in model.titles]
        return labels | {name: getattr(model, name) for name in names} | {"titles": titles}

    def fit(
        self,
        ratings: Any,
        *,
        items: Any = None,
        holdout: Any = None,
        split: str = "random",
        refit: bool = True,
        warm_start: "Recommender | Location | None" = None,
        out: Location | None = None,
        overwrite: bool = False,
        **reading: Any,
    ) -> Self:
        """Fit to a path, a DataFrame of user, item, rating[, time], or a sparse matrix.

        items: a table of item, title and genres, or a dict of item -> title.
        holdout: a share of the ratings, or a file of pairs, to measure on: see `report`. The model
            is then fitted again on everything, unless `refit` is False.
        split: hold out a "random" share, or the latest by "time".
        warm_start: a model to go on from. It lends its method, k and titles unless others are set.
        out: save the model there, which is checked before the work begins.
        reading: user, item, rating and time name the columns; also time_format and encoding.
        """
        from ritz.pipeline.cf.catalog import make_catalog
        from ritz.pipeline.cf.fitting import Fit
        from ritz.pipeline.cf.loading import load
        from ritz.pipeline.session import Session

        started, target = time.perf_counter(), None if out is None else folder_at(out)
        holdout = 0.1 if holdout is None and split == "time" else holdout
        check_holdout(holdout, split)
        warm = self._warm(warm_start, holdout)
        settings = self._settings_after(warm)
        options = Reading.of(reading, rated=not settings.implicit)
        with (
            committing(target, overwrite) if target else nullcontext() as staging,
            Session(self.memory, self.scratch, target) as session,
        ):
            catalog = warm.bundles.get("catalog") if warm else None
            catalog = catalog if items is None else make_catalog(items, options.encoding)
            data = load(session, ratings, options, settings.implicit, lasting=not target)
            job = Fit(session, data, settings, catalog, warm)
            fitted = job.run() if holdout is None else job.measured(holdout, split, refit)
            seconds = time.perf_counter() - started
            fitted = fitted.with_facts(report=fitted.facts.report | {"seconds": seconds})
            if target and staging:
                fitted.write(staging, target.resolved())
        if target:
            self._read(open_store(target.url))
        else:
            self.settings, self._ready, self._homes = settings, fitted, Homes()
        return self

    def add(self, ratings: Any, **reading: Any) -> Self:
        """Fold in new ratings, users and items. Only those users, and new items, are solved for."""
        from ritz.pipeline.cf.folding import fold_in
        from ritz.pipeline.cf.loading import load
        from ritz.pipeline.session import Session

        fitted = self._fitted
        options = Reading.of(reading, rated=not fitted.settings.implicit)
        with Session(self.memory, self.scratch, None) as session:
            new = load(
                session, ratings, options, fitted.settings.implicit, (fitted.users, fitted.items)
            )
        self._ready = fold_in(fitted, new)
        return self

    def compare(
        self,
        ratings: Any,
        methods: Sequence[str] | None = None,
        *,
        items: Any = None,
        holdout: Any = 0.1,
        split: str = "random",
        **reading: Any,
    ) -> Any:
        """A DataFrame of each method's errors, ranking figures and seconds on one holdout.

        This model lends its k, seed, memory and scratch, and does not change.
        """
        from ritz.pipeline.cf.comparison import compare
        from ritz.pipeline.session import Session

        check_holdout(holdout, split)
        options = Reading.of(reading, rated=not self.settings.implicit)
        with Session(self.memory, self.scratch, None) as session:
            return compare(session, self.settings, methods, ratings, options, items, holdout, split)

    def save(self, path: Location, overwrite: bool = False) -> None:
        """Commit the model atomically. To its own store, only what has changed is written."""
        fitted, target = self._fitted, folder_at(path).resolved()
        with self._homes.saving(target, overwrite) as staging:
            fitted.write(staging, target)

    @property
    def path(self) -> str | None:
        """The store that it was last opened from or saved to."""
        return self._homes.path

    @property
    def _fitted(self) -> Fitted:
        if self._ready is None:
            raise InputError("this model is not fitted; call fit(ratings), or ritz.open(path)")
        return self._ready

    def _read(self, store: Store) -> None:
        if store.kind != "recommender":
            raise InputError(f"{store.folder} is not a recommender; `ritz cf fit` makes one")
        fitted = Fitted.open(store, Cache(capacity_within(self.memory or default_budget()) // 2))
        self.settings, self._ready, self._method_is_open = fitted.settings, fitted, False
        self._homes = Homes(store)

    def _warm(self, given: "Recommender | Location | None", holdout: Any) -> Fitted | None:
        if given is None:
            return None
        if holdout is not None:
            raise InputError(
                "a warm start has seen the ratings that would be held out; use one or the other"
            )
        if isinstance(given, str | os.PathLike):
            given = self.open(open_store(given), self.memory)
        if not isinstance(given, Recommender):
            raise InputError(f"warm_start takes a recommender or its path, not {given!r}")
        return given._fitted

    def _settings_after(self, warm: Fitted | None) -> Settings:
        own = self.settings
        if warm and self._method_is_open:
            return replace(
                warm.settings, k=own.k or warm.settings.k, epochs=own.epochs, seed=own.seed
            )
        return replace(own, k=own.k or warm.settings.k) if warm else own
