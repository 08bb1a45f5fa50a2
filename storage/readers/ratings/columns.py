"""Find the users, items, ratings and times among a table's columns."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ritz.storage.errors import InputError
from ritz.storage.readers.tables.columns import (
    Table,
    column_error,
    named_column,
    plain,
    usual_column,
)
from ritz.storage.readers.tables.identifiers import IdColumn
from ritz.storage.readers.tables.layouts import Expected
from ritz.storage.readers.tables.numbers import Numbers
from ritz.storage.readers.tables.times import Clock, is_time_of_day
from ritz.storage.sources import Array

logger = logging.getLogger(__name__)


def _with_ids(nouns: str) -> tuple[str, ...]:
    return tuple(f"{noun}{ending}" for ending in ("_id", "") for noun in nouns.split())


USER_NAMES = (*_with_ids("user customer cust reviewer member visitor client"), "uid", "username")
ITEM_NAMES = (
    *_with_ids("item movie film product book joke anime game business track song artist article"),
    *("iid", "isbn", "asin", "sku"),
)
RATING_NAMES = (
    *("rating", "ratings", "book_rating", "stars", "score", "overall", "rate", "value"),
    *("plays", "play_count", "clicks", "views", "count", "quantity", "weight"),
)
TIME_NAMES = ("time", "timestamp", "date", "datetime", "ts", "unix_review_time", "created_at")
_ROLES = {"user": USER_NAMES, "item": ITEM_NAMES, "rating": RATING_NAMES, "time": TIME_NAMES}


class Batch(NamedTuple):
    users: Any
    items: Any
    values: Array
    times: Array | None


@dataclass(frozen=True)
class Reading:
    """How to read ratings. A column is a name or a position; False says that there is none."""

    user: str | int | None = None
    item: str | int | None = None
    rating: str | int | None = None
    time: str | int | None = None
    time_format: str | None = None
    encoding: str | None = None
    rated: bool = True
    """Whether there must be ratings. If there are none, each row counts 1."""
    known: tuple[Any, Any] = (None, None)
    """The users and items of the model that the ratings are for, in Arrow."""

    @classmethod
    def of(cls, options: dict[str, Any], rated: bool) -> "Reading":
        if wrong := options.keys() - {*_ROLES, "time_format", "encoding"}:
            raise InputError(f"there is no option `{min(wrong)}`; see help(ritz.Recommender)")
        return cls(**options, rated=rated)

    @property
    def given(self) -> dict[str, str | int]:
        chosen = {role: getattr(self, role) for role in _ROLES}
        return {
            role: name for role, name in chosen.items() if name is not None and name is not False
        }

    @property
    def expected(self) -> Expected:
        usual = [name for names in _ROLES.values() for name in names]
        return Expected(usual, list(self.given.values()), numeric=True)


def table_ratings(table: Table, reading: Reading) -> Iterator[Batch]:
    if not any(table.sample):
        return
    chosen = _choose(table, reading)
    users = IdColumn(table, "user", known=reading.known[0])
    items = IdColumn(table, "item", known=reading.known[1])
    ratings = Numbers("rating", np.float32, table.separator)
    clock = Clock(
        reading.time_format, "time" in chosen and "date" in plain(table.names[chosen["time"]])
    )
    for columns, place in table.read(list(chosen.values())):
        cells = dict(zip(chosen, columns, strict=True))
        if count := len(columns[0]):
            yield Batch(
                users.read(cells["user"], place),
                items.read(cells["item"], place),
                ratings.read(cells["rating"], place)
                if "rating" in cells
                else np.ones(count, np.float32),
                clock.seconds(cells["time"], place) if "time" in cells else None,
            )


def _choose(table: Table, reading: Reading) -> dict[str, int]:
    """Columns that are not named stand in the order user, item, rating, time."""
    chosen = {role: named_column(table, name, role) for role, name in reading.given.items()}
    roles = [role for role in _ROLES if getattr(reading, role) is not False]
    for role in roles:
        taken: list[int | None] = [*chosen.values()]
        if role == "time":  # Beside a column "date", one called "time" may lack the day.
            taken += [
                at for at, cells in enumerate(table.sample) if any(map(is_time_of_day, cells))
            ]
        if role not in chosen and (at := usual_column(table, _ROLES[role], taken)) is not None:
            chosen[role] = at
    if len(set(chosen.values())) < len(chosen):
        raise InputError("the user, item, rating and time must be different columns")
    taken = [*chosen.values(), table.index_column]
    spare = [at for at, name in enumerate(table.names) if at not in taken and name]
    needed = [role for role in roles[: 3 if reading.rated else 2] if role not in chosen]
    if table.names == [str(at) for at in range(len(table.names))]:
        if len(table.names) > 4:  # Rows may end in separators.
            spare = [at for at in spare if at < 3 or any(cell != "" for cell in table.sample[at])]
        if len(spare) + len(chosen) > 4 and needed:
            problem = (
                f"{len(table.names)} columns have no names (ritz reads a rating a row, so turn a "
                "table with a column for each item into rows)"
            )
            raise column_error(table, problem, needed[0])
        open_roles = [role for role in _ROLES if role not in chosen]
        chosen |= {role: at for role, at in zip(open_roles, spare, strict=False) if role in roles}
    elif needed and (len(spare) == len(needed) or not chosen and len(needed) < len(spare) <= 4):
        guessed = dict(zip((role for role in roles if role not in chosen), spare, strict=False))
        meanings = ", ".join(f"{table.names[at]!r} as the {role}" for role, at in guessed.items())
        logger.warning("Taking the column %s.", meanings)
        chosen |= guessed
    for role in ("user", "item", "rating")[: 3 if reading.rated else 2]:
        if role not in chosen:
            aside = " (for clicks or plays, use implicit=True or --implicit)" * (role == "rating")
            raise column_error(table, f"no column holds the {role}{aside}", role)
    return chosen
