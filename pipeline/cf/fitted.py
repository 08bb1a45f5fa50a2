"""A fitted recommender's arrays, in memory or in a store. See docs/format.md."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ritz.pipeline.cf.catalog import traits_of
from ritz.pipeline.cf.settings import Settings
from ritz.storage.folders import Folder
from ritz.storage.models.bundles import Bundle, place_bundles
from ritz.storage.models.ids import Ids
from ritz.storage.models.ratings import Rows, Shard
from ritz.storage.parts import parts_of
from ritz.storage.plain import are_below
from ritz.storage.sources import Array
from ritz.storage.store import Store
from ritz.tasks.cf.picks import FEATURES, WIDTH, Picks
from ritz.tasks.cf.solving import Prior
from ritz.tasks.cf.vectors import ITEMS, USERS, Layout, aligned
from ritz.tasks.execution.cache import Cache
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

    def in_memory(self) -> "Group":
        ratings = replace(self.ratings, bundle=self.ratings.bundle.in_memory())
        return Group(ratings, self.vectors.in_memory())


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
        parts = parts_of(store, [*header["parts"].values(), *(header["recent"] or [])[3:]])
        found = {name: Bundle(name, {}, part) for name, part in parts.items()}

        def group(start: int, stop: int, size: int, ratings: str, vectors: str) -> Group:
            return Group(
                Shard(start, stop, size, header["shape"][1], found[ratings]), found[vectors]
            )

        return cls(
            Settings(**header["settings"]),
            Layout(**header["layout"]),
            Facts(**header["facts"]),
            [group(*listed) for listed in header["groups"]],
            header["recent"] and group(*header["recent"]),
            {role: found[name] for role, name in header["parts"].items()},
            cache,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        groups = [group.in_memory() for group in self.groups]
        bundles = {role: bundle.in_memory() for role, bundle in self.bundles.items()}
        arrays = groups, self.recent and self.recent.in_memory(), bundles
        return Fitted, (self.settings, self.layout, self.facts, *arrays, self.cache)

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
        bundle = self.bundles["users"]
        new = self.bundles["changes"].ids("new_users") if self.recent else Ids()
        users = Ids.joined([bundle.ids("ids", self.fitted_users), new])
        bundle.require("ids", not users.repeated().size)
        return users

    @property
    def fitted_users(self) -> int:
        """How many there were at fitting."""
        return self.groups[-1].ratings.stop

    @cached_property
    def items(self) -> Ids:
        bundle = self.bundles["items"]
        items = bundle.ids("ids", self._groups[-1].ratings.width)
        bundle.require("ids", not items.repeated().size)
        return items

    @cached_property
    def recent_users(self) -> Array:
        """Their numbers, ascending."""
        if self.recent is None:
            return np.empty(0, np.int32)
        bundle = self.bundles["changes"]
        users = bundle.array("users", "i", self.recent.ratings.stop)
        bundle.require("users", are_below(users, len(self.users)))
        return users

    @cached_property
    def user_counts(self) -> Array:
        counts = self.bundles["users"].array("counts", "i8", self.fitted_users)
        counts = np.pad(counts, (0, len(self.users) - len(counts)))
        if self.recent:
            counts[self.recent_users] = self.rows_in(self.recent).counts
        return counts

    @cached_property
    def item_counts(self) -> Array:
        bundle = self.bundles["changes" if self.recent else "items"]
        return bundle.array("counts", "i8", len(self.items))

    @cached_property
    def strangers(self) -> Array:
        """The vectors of an unknown user and of an unknown item."""
        return aligned(self.bundles["priors"].array("strangers", "f4", 2, self.layout.width))

    @cached_property
    def item_vectors(self) -> Array:
        """With an unknown item's at the end."""
        vectors = self.bundles["items"].array("vectors", "f4", len(self.items), self.layout.width)
        return aligned(np.vstack([vectors, self.strangers[ITEMS]]))

    @cached_property
    def picks(self) -> Picks | None:
        bundle, count = self.bundles["items"], len(self.items)
        if "inputs" not in bundle:
            return None
        return Picks(
            aligned(bundle.array("inputs", "f4", count, WIDTH)),
            bundle.array("scales", "f4", count),
            *(bundle.array(name, "f4", WIDTH) for name in ("strengths", "reliabilities")),
        )

    def prior(self, side: int) -> Prior:
        bundle, name, width = self.bundles["priors"], ("user", "item")[side], self.layout.width
        precision = bundle.array(f"{name}_precision", "f4", width, width)
        pulls = bundle.array(f"{name}_pulls", "f4", None, None)
        traits = traits_of(self.bundles.get("catalog"), Ids()).shape[1] if side == ITEMS else 0
        bundle.require(f"{name}_pulls", not pulls.size or pulls.shape == (FEATURES + traits, width))
        return Prior(precision, pulls, *self.facts.priors[side])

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
            listed = catalog.ids("ids")
            texts = np.append(catalog.ids(name, len(listed)).values, np.array([None]))
            self._texts[name] = texts[listed.find(self.items)]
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
            group.vectors.name, lambda: group.vectors.array("vectors", "f4", *shape)
        )

    def user_vectors(self, users: Array) -> Array:
        vectors = self.layout.blank(USERS, len(users))
        for group, places, rows in self.by_group(users):
            vectors[places] = self.vectors_in(group)[rows]
        return vectors

    def histories(self, users: Array) -> Rows:
        found = list(self.by_group(users))
        rows = Rows.stacked([self.rows_in(group).take(own) for group, _, own in found])
        return rows.take(np.concatenate([users[:0], *(places for _, places, _ in found)]).argsort())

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
