"""A fitted recommender's arrays, in memory or in a store. See docs/format.md."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ritz.pipeline.cf.settings import Settings
from ritz.storage.bundles import Bundle, place_bundles
from ritz.storage.folders import Folder
from ritz.storage.ids import Ids
from ritz.storage.parts import parts_of
from ritz.storage.ratings import Rows, Shard
from ritz.storage.sources import Array
from ritz.storage.store import ROOT, Store
from ritz.tasks.cache import Cache
from ritz.tasks.cf.picks import WIDTH, Picks
from ritz.tasks.cf.solving import Prior
from ritz.tasks.cf.vectors import ITEMS, SINGLE, USERS, Layout, aligned
from ritz.tasks.kernels.ratings import sort_by_group


@dataclass(frozen=True)
class Facts:
    """What fitting found, as plain values."""

    bounds: list[float]
    priors: list[list[float]]
    """For users and for items: the ridge, its power and the confidence."""
    history: list[dict[str, Any]]
    report: dict[str, Any]
    drift: list[float] = field(default_factory=list)
    """The weight of each time scale. Empty if time does not help."""
    fitted_items: int | None = None
    """Scores of relevance are scaled over these, so that adding an item moves no other's."""


@dataclass(frozen=True, eq=False)
class Group:
    """Users whose ratings and vectors are kept together."""

    ratings: Shard
    vectors: Bundle


@dataclass(frozen=True, eq=False)
class Fitted:
    settings: Settings
    layout: Layout
    facts: Facts
    groups: list[Group]
    """Of consecutive users, as they were at fitting."""
    recent: Group | None
    """The users who have rated since, with their whole histories. It overrides `groups`."""
    bundles: dict[str, Bundle]
    """"users", "items", "priors"; "catalog" if there is one; and "changes" beside `recent`."""
    cache: Cache

    @classmethod
    def open(cls, store: Store, cache: Cache) -> Self:
        header = store.header
        found = {name: Bundle(name, {}, part) for name, part in parts_of(store).items()}

        def group(start: int, stop: int, size: int, ratings: str, vectors: str) -> Group:
            return Group(
                Shard(start, stop, size, header["shape"][1], found[ratings]), found[vectors]
            )

        try:
            return cls(
                Settings(**header["settings"]),
                Layout(**header["layout"]),
                Facts(**header["facts"]),
                [group(*listed) for listed in header["groups"]],
                header["recent"] and group(*header["recent"]),
                {role: found[name] for role, name in header["parts"].items()},
                cache,
            )
        except (KeyError, TypeError):
            raise store.damaged(ROOT, "does not describe a recommender") from None

    def write(self, staging: Folder, target: Folder) -> None:
        from ritz.storage.writing import seal

        def listed(group: Group) -> list[Any]:
            shard = group.ratings
            return [shard.start, shard.stop, shard.size, shard.bundle.name, group.vectors.name]

        own = [bundle for group in self._groups for bundle in (group.ratings.bundle, group.vectors)]
        checksums = place_bundles([*own, *self.bundles.values()], staging, target)
        fields = {
            "shape": [len(self.users), len(self.items)],
            "ratings": int(self.item_counts.sum()),
            "groups": [listed(group) for group in self.groups],
            "recent": self.recent and listed(self.recent),
            "parts": {role: bundle.name for role, bundle in self.bundles.items()},
        }
        plain = {name: asdict(getattr(self, name)) for name in ("settings", "layout", "facts")}
        seal(staging, "recommender", fields | plain, checksums)

    def with_facts(self, **facts: Any) -> Self:
        return replace(self, facts=replace(self.facts, **facts))

    @cached_property
    def users(self) -> Ids:
        new = Ids(self.bundles["changes"]["new_users"] if self.recent else None)
        return Ids.joined([Ids(self.bundles["users"]["ids"]), new])

    @cached_property
    def items(self) -> Ids:
        return Ids(self.bundles["items"]["ids"])

    @cached_property
    def recent_users(self) -> Array:
        """Their numbers, ascending."""
        if self.recent is None:
            return np.empty(0, np.int32)
        return self._checked(self.bundles["changes"], "users", self.recent.ratings.stop)

    @cached_property
    def user_counts(self) -> Array:
        counts = self._checked(self.bundles["users"], "counts", self.groups[-1].ratings.stop)
        counts = np.pad(counts, (0, len(self.users) - len(counts)))
        if self.recent:
            counts[self.recent_users] = self.rows_in(self.recent).counts
        return counts

    @cached_property
    def item_counts(self) -> Array:
        bundle = self.bundles["changes" if self.recent else "items"]
        return self._checked(bundle, "counts", len(self.items))

    @cached_property
    def strangers(self) -> Array:
        """The vectors of an unknown user and of an unknown item."""
        return aligned(self._checked(self.bundles["priors"], "strangers", 2, self.layout.width))

    @cached_property
    def item_vectors(self) -> Array:
        """With an unknown item's at the end."""
        shape = len(self.items), self.layout.width
        vectors = self._checked(self.bundles["items"], "vectors", *shape)
        return aligned(np.vstack([vectors, self.strangers[ITEMS]]))

    @cached_property
    def picks(self) -> Picks | None:
        bundle, count = self.bundles["items"], len(self.items)
        if "inputs" not in bundle:
            return None
        shapes = zip(Picks._fields, ((count, WIDTH), (count,), (WIDTH,), (WIDTH,)), strict=True)
        inputs, *rest = (self._checked(bundle, name, *shape) for name, shape in shapes)
        return Picks(aligned(inputs), *rest)

    def prior(self, side: int) -> Prior:
        bundle, name = self.bundles["priors"], ("user", "item")[side]
        precision = self._checked(bundle, f"{name}_precision", *[self.layout.width] * 2)
        return Prior(precision, bundle[f"{name}_pulls"], *self.facts.priors[side])

    def known(self, side: int, numbers: Array) -> Array:
        """The numbers, with -1 also for those who have no ratings."""
        counts = self.item_counts if side else self.user_counts
        return numbers if self._all_rated else np.where(counts[numbers] > 0, numbers, -1)

    def catalog_texts(self, name: str) -> Array | None:
        """The items' "titles" or "genres", with None for the unlisted; or None."""
        if "catalog" not in self.bundles:
            return None
        if name not in self._texts:
            catalog = self.bundles["catalog"]
            rows = Ids(catalog["ids"]).find(self.items)
            self._texts[name] = np.append(Ids(catalog[name]).values, np.array([None]))[rows]
        return self._texts[name]

    def by_group(self, users: Array) -> Iterator[tuple[Group | None, Array, Array]]:
        """Each group among `users`, its places there, and its own rows. None has the unknown."""
        groups = [*self._groups, None]
        starts, places, rows = sort_by_group(np.asarray(users, np.int32), self._homes, len(groups))
        for group, (first, last) in zip(groups, pairwise(starts.tolist()), strict=True):
            if first < last:
                yield group, places[first:last], rows[first:last]

    def rows_in(self, group: Group | None) -> Rows:
        if group is None:
            return Rows.empty(1)
        if group.ratings.bundle.part is None:
            return group.ratings.load(timed=True)
        arrays = self.cache.get(
            group.ratings.bundle.name,
            lambda: tuple(array for array in group.ratings.load(timed=True) if array is not None),
        )
        return Rows(*arrays)

    def vectors_in(self, group: Group | None) -> Array:
        if group is None:
            return self.strangers[USERS:ITEMS]
        shape = group.ratings.stop - group.ratings.start, self.layout.width
        return self.cache.get(
            group.vectors.name, lambda: self._checked(group.vectors, "vectors", *shape)
        )

    def user_vectors(self, users: Array) -> Array:
        vectors = self.layout.blank(USERS, len(users))
        for group, places, rows in self.by_group(users):
            vectors[places] = self.vectors_in(group)[rows]
        return vectors

    def histories(self, users: Array) -> Rows:
        found = list(self.by_group(users))
        rows = Rows.stacked([self.rows_in(group).take(own) for group, _, own in found])
        return rows.take(np.concatenate([places for _, places, _ in found]).argsort())

    def everyone(self) -> Iterator[tuple[Array, Rows, Array]]:
        """All users' numbers, histories and vectors, a group at a time."""
        for group, users, own in self.by_group(np.arange(len(self.users))):
            yield users, self.rows_in(group).take(own), self.vectors_in(group)[own]

    @property
    def _groups(self) -> list[Group]:
        return [*self.groups, self.recent] if self.recent else self.groups

    @cached_property
    def _all_rated(self) -> bool:
        return bool(self.user_counts.all() and self.item_counts.all())

    @cached_property
    def _homes(self) -> Array:
        """Each user's place in `_groups`, and row there. The last is for an unknown user."""
        homes = np.full((len(self.users) + 1, 2), (len(self._groups), 0), np.int32)
        for number, group in enumerate(self._groups):
            shard = group.ratings
            users = self.recent_users if group is self.recent else slice(shard.start, shard.stop)
            homes[users, 0], homes[users, 1] = number, np.arange(shard.stop - shard.start)
        return homes

    @cached_property
    def _texts(self) -> dict[str, Array]:
        return {}

    @staticmethod
    def _checked(bundle: Bundle, name: str, *shape: int) -> Array:
        array: Array = bundle[name]
        bundle.require(array.shape == shape and (len(shape) == 1 or array.dtype == SINGLE), name)
        return array
