"""What a fitted recommender answers, in the user's own ids."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ritz.pipeline.arguments import (
    check_choice,
    check_count,
    check_flags,
    check_number,
    warn_caller,
)
from ritz.pipeline.cf.evaluation import Pairs, evaluate
from ritz.pipeline.cf.fitted import Fitted
from ritz.pipeline.cf.ranking import ORDERS, most_alike, rank
from ritz.pipeline.cf.scoring import predict
from ritz.pipeline.ids import given_ids
from ritz.pipeline.tables import Columns, tabular
from ritz.storage.errors import InputError, UnknownIdsWarning, listed
from ritz.storage.models.ids import Ids
from ritz.storage.readers.ratings.columns import Reading
from ritz.storage.readers.tables.columns import counting_from
from ritz.storage.readers.tables.frames import cells_of
from ritz.storage.readers.tables.times import Clock
from ritz.storage.sources import Array
from ritz.tasks.cf.vectors import ITEMS, USERS
from ritz.tasks.ranking import Ranking

_NOUNS = ("user", "item")


class Queryable(ABC):
    @property
    @abstractmethod
    def _fitted(self) -> Fitted: ...

    @property
    def users(self) -> Array:
        """The ids, in the order of the other arrays. Ids from a text file are text."""
        return self._fitted.users.values.copy()

    @property
    def items(self) -> Array:
        return self._fitted.items.values.copy()

    @property
    def user_counts(self) -> Array:
        return self._fitted.user_counts.copy()

    @property
    def item_counts(self) -> Array:
        return self._fitted.item_counts.copy()

    @property
    def user_factors(self) -> Array:
        """A rating is `mean` + the two biases + user_factors[u] · item_factors[i]."""
        return self._columns(USERS, slice(self._fitted.layout.k), 0.5)

    @property
    def item_factors(self) -> Array:
        return self._columns(ITEMS, slice(self._fitted.layout.k), 0.5)

    @property
    def user_biases(self) -> Array:
        return self._biases(USERS)

    @property
    def item_biases(self) -> Array:
        return self._biases(ITEMS)

    @property
    def mean(self) -> float:
        return self._fitted.layout.mean

    @property
    def titles(self) -> list[str | None] | None:
        return self._texts("titles")

    @property
    def genres(self) -> list[str | None] | None:
        """Each item's, with "|" between them."""
        return self._texts("genres")

    @property
    def history(self) -> list[dict[str, Any]]:
        """For each epoch: `epoch`, the training `rmse`, and `validation_rmse` if there is one."""
        return self._fitted.facts.history

    @property
    def report(self) -> dict[str, Any]:
        """The method, counts and seconds of the fit, and under "holdout" what that measured."""
        return self._fitted.facts.report

    def predict(self, users: Any, items: Any, times: Any = None) -> Array:
        """The rating of each pair. One user, item or time goes with all of the others."""
        columns = [self._numbers(USERS, users)[1], self._numbers(ITEMS, items)[1]]
        if times is not None:
            cells = cells_of(times if hasattr(times, "iloc") else np.atleast_1d(times))
            columns.append(Clock().seconds(cells, counting_from(0, "time")))
        if len(sizes := {len(column) for column in columns} - {1}) > 1:
            counts = zip(map(len, columns), ("users", "items", "times"), strict=False)
            found = ", ".join(f"{count:,} {noun}" for count, noun in counts)
            raise InputError(f"there are {found}; give as many of each")
        size = max(sizes, default=1)
        return predict(
            self._fitted, *(one.repeat(size) if len(one) == 1 else one for one in columns)
        )

    @tabular
    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        by: str = "relevance",
        include: Any = None,
        exclude: Any = None,
        rated: bool = False,
    ) -> Columns:
        """A DataFrame of user, item and score: each user's best `n`, or everyone's.

        by: "rating" ranks by the predicted rating, which is then the score. "relevance" also
            weighs how likely the user is to pick the item. "popularity" ranks by count.
        include, exclude: consider only these items, or all but these.
        rated: consider also the items that the user has rated.
        """
        check_count("n", n)
        check_choice("order", by, ORDERS)
        check_flags(rated=rated)
        fitted = self._fitted
        if users is None:
            numbers = np.flatnonzero(fitted.user_counts)
            ids = fitted.users.take(numbers)
        else:
            ids, numbers = self._numbers(USERS, users)
        ranking = rank(fitted, numbers, n, by, self._allowed(include, exclude), rated)
        rows, columns = self._found(ranking)
        if by == "rating" and fitted.layout.biased:
            items = ranking.candidates[ranking.candidates >= 0]
            columns["score"] = predict(fitted, numbers[rows], items)
        return {"user": ids.at(rows)} | columns

    @tabular
    def similar_items(
        self, item: Any, n: int = 10, *, include: Any = None, exclude: Any = None
    ) -> Columns:
        """A DataFrame of item and score: a cosine that is discounted for items with few ratings."""
        check_count("n", n)
        fitted, ids = self._fitted, given_ids(item, "item")
        numbers = fitted.known(ITEMS, fitted.items.find(ids))
        if len(numbers) != 1 or numbers[0] < 0:
            raise InputError(f"{item!r} is not an item of this model")
        return self._found(most_alike(fitted, numbers[0], n, self._allowed(include, exclude)))[1]

    @tabular
    def ratings_of(self, users: Any) -> Columns:
        """A DataFrame of user, item and rating: what the model holds for these users."""
        ids, numbers = self._numbers(USERS, users, "left out")
        rows = self._fitted.histories(numbers)
        items = self._fitted.items.at(rows.columns)
        return {"user": ids.at(rows.owners), "item": items, "rating": rows.values}

    def evaluate(
        self, test: Any, n: int = 10, *, threshold: float | None = None, **reading: Any
    ) -> dict[str, Any]:
        """RMSE and MAE on test ratings, and recall and nDCG at `n` beside those of popularity.

        threshold: for the ranking figures, only ratings of at least this are relevant.
        reading: the options of `fit` that name columns.
        """
        check_count("n", n)
        if threshold is not None:
            check_number("threshold", threshold)
        fitted = self._fitted
        options = Reading.of(reading, rated=not fitted.settings.implicit)
        return evaluate(fitted, Pairs.read(test, options, fitted.users, fitted.items), n, threshold)

    def _numbers(self, side: int, given: Any, outcome: str = "") -> tuple[Ids, Array]:
        fitted, noun = self._fitted, _NOUNS[side]
        ids = given_ids(given, noun)
        numbers = fitted.known(side, (fitted.items if side else fitted.users).find(ids))
        if (numbers < 0).any():
            unknown = ids.take(np.flatnonzero(numbers < 0)).numbered()[0]
            message = (
                f"{len(unknown):,} unknown {noun}{'s' * (len(unknown) > 1)} "
                f"({listed(list(map(str, unknown.values[:9])))}): "
                + (outcome or f"the answers are those for a new {noun} with no ratings")
            )
            warn_caller(UnknownIdsWarning(message))
        return ids, numbers

    def _allowed(self, include: Any, exclude: Any) -> Array:
        allowed: Array = self._fitted.item_counts > 0
        for given, kept in ((include, True), (exclude, False)):
            if given is not None:
                _, numbers = self._numbers(ITEMS, given, "left out")
                allowed &= np.isin(np.arange(len(allowed)), numbers) == kept
        return allowed

    def _found(self, ranking: Ranking) -> tuple[Array, dict[str, Any]]:
        """Each hit's query, and the hits as columns."""
        filled = ranking.candidates >= 0
        items = ranking.candidates[filled]
        columns = {
            "item": self._fitted.items.at(items),
            "score": ranking.scores[filled].astype(float),
        }
        if (titles := self._fitted.catalog_texts("titles")) is not None:
            columns["title"] = titles[items]
        return filled.nonzero()[0], columns

    def _columns(self, side: int, columns: slice, power: float) -> Array:
        fitted, everyone = self._fitted, np.arange(len(self._fitted.users))
        vectors = fitted.item_vectors[:-1] if side == ITEMS else fitted.user_vectors(everyone)
        values: Array = vectors[:, columns] * fitted.layout.scale**power
        return values

    def _biases(self, side: int) -> Array:
        """Zeros for implicit feedback."""
        layout = self._fitted.layout
        column = slice(layout.bias(side), layout.bias(side) + layout.biased)
        biases: Array = self._columns(side, column, 1).sum(1)
        return biases

    def _texts(self, name: str) -> list[str | None] | None:
        column = self._fitted.catalog_texts(name)
        return None if column is None else list(column)
