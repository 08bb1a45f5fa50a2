"""A fitted model's data, which never changes, and its store. See docs/format.md."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import starmap
from typing import Any, Self

import numpy as np

from ritz.pipeline.ids import given_ids
from ritz.pipeline.lsa.settings import Settings
from ritz.storage.errors import InputError
from ritz.storage.folders import Folder
from ritz.storage.models.ids import Ids
from ritz.storage.models.segments import Segment, ids_of
from ritz.storage.parts import Part, Workshop, parts_of, place_parts
from ritz.storage.plain import Strings, read_plain, read_strings
from ritz.storage.sources import Array
from ritz.storage.store import Store
from ritz.tasks.execution.cache import Cache
from ritz.tasks.text.terms import Terms


@dataclass(frozen=True)
class Facts:
    """The figures of a fit."""

    k: int
    terms: int
    tokens: float
    next_id: int
    """The id for the next document that comes without one."""
    tokenizer: str
    """"built-in", "custom", or "vocabulary" for a model of ready counts."""
    report: dict[str, Any]
    seconds: float
    """Of the last fit or change."""


@dataclass(frozen=True, eq=False)
class Collection:
    settings: Settings
    facts: Facts
    segments: list[Segment]
    factors: Part
    cache: Cache = field(repr=False)
    label_cache: Cache = field(default_factory=lambda: Cache(2**25), repr=False)
    """Apart from the other, which vectors would fill first."""

    @classmethod
    def open(cls, store: Store, cache: Cache) -> Self:
        header = store.header
        parts = parts_of(store, [header["factors"]])
        segments = [Segment(parts[name], *sizes) for name, *sizes in header["segments"]]
        settings, facts = Settings(**header["settings"]), Facts(**header["facts"])
        return cls(settings, facts, segments, parts[header["factors"]], cache)

    def __reduce__(self) -> tuple[Any, ...]:
        packed = [part.packed() for part in self._parts]
        sizes = [(segment.height, segment.entries) for segment in self.segments]
        return _unpacked, (self.settings, self.facts, packed, sizes, self.cache)

    @property
    def _parts(self) -> list[Part]:
        return [self.factors, *(segment.part for segment in self.segments)]

    def write(self, staging: Folder, target: Folder) -> None:
        from ritz.storage.writing import seal

        fields = {
            "shape": [int(self.starts[-1]), self.facts.terms],
            "settings": asdict(self.settings),
            "facts": asdict(self.facts),
            "factors": self.factors.name,
            "segments": [[one.part.name, one.height, one.entries] for one in self.segments],
        }
        seal(staging, "lsa", fields, place_parts(self._parts, staging, target))

    @cached_property
    def starts(self) -> Array:
        """Each segment's first document, and then their number."""
        return np.cumsum([0, *(segment.height for segment in self.segments)])

    @cached_property
    def terms(self) -> Terms:
        return Terms(self.factors, self.settings.weighting, self.facts.terms)

    @cached_property
    def singular_values(self) -> Array:
        return read_plain(self.factors.store, "s", "f", self.facts.k)

    @cached_property
    def words(self) -> Ids:
        """Every word that was counted, the terms among them."""
        return Ids(read_strings(self.factors.store, "words", len(self.terms.columns)))

    @cached_property
    def having(self) -> Array:
        """How many documents have each word."""
        return read_plain(self.factors.store, "having", "u4", len(self.terms.columns))

    def word_numbers(self, words: list[str]) -> Array:
        """-1 for a word that was never counted."""
        return self.words.find(Ids(Strings.of(words)))

    @cached_property
    def term_words(self) -> Array:
        return np.flatnonzero(self.terms.columns >= 0)

    @cached_property
    def ids(self) -> Ids:
        return ids_of(self.segments)

    def positions_of(self, ids: Any, missing_ok: bool = False) -> Array:
        """Where these documents are."""
        wanted = given_ids(ids, "id")
        found = self.ids.find(wanted)
        if not missing_ok and (found < 0).any():
            raise InputError(
                f"no document has the id {named(wanted.values[found < 0])}; the model's ids are "
                f"like {named(self.ids.at(np.arange(min(3, len(self.ids)))))}"
            )
        return found[found >= 0]

    def texts_at(self, name: str, positions: Array) -> list[str]:
        """The "labels" or "openings" of some documents."""
        found = np.empty(len(positions), object)
        for number, chosen, rows in self.by_segment(positions):
            found[chosen] = self.segments[number].texts(name).take(rows)
        return list(found)

    def document_vectors(self, number: int) -> Array:
        """X·V for one segment."""
        segment = self.segments[number]
        name, shape = f"documents-{segment.part.name}", (segment.height, self.facts.k)
        return self.cache.get(name, lambda: read_plain(self.factors.store, name, "f4", *shape))

    def term_vectors(self, block: int) -> Array:
        return self.terms.vectors(block, self.facts.k, self.cache)

    def by_segment(self, positions: Array) -> list[tuple[int, Array, Array]]:
        return by_block(self.starts, positions)


def _unpacked(
    settings: Settings,
    facts: Facts,
    packed: list[Any],
    sizes: list[tuple[int, int]],
    cache: Cache,
) -> Collection:
    parts = list(starmap(Workshop(None).unpack, packed))
    segments = [Segment(part, *own) for part, own in zip(parts[1:], sizes, strict=True)]
    return Collection(settings, facts, segments, parts[0], cache)


def by_block(starts: Array, positions: Array) -> list[tuple[int, Array, Array]]:
    """Each block that has some of `positions`: its number, which they are, and their rows in it."""
    blocks = starts.searchsorted(positions, "right") - 1
    groups = ((block, np.flatnonzero(blocks == block)) for block in np.unique(blocks).tolist())
    return [(block, chosen, positions[chosen] - starts[block]) for block, chosen in groups]


def named(names: Sequence[Any] | Array) -> str:
    more = f" and {len(names) - 10:,} more" if len(names) > 10 else ""
    return ", ".join(repr(str(name)) for name in names[:10]) + more
