"""A fitted model's data, which never changes, and its store. See docs/format.md."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from ritz.pipeline.lsa.settings import Settings
from ritz.storage.errors import InputError
from ritz.storage.folders import Folder
from ritz.storage.parts import Part, parts_of, place_parts
from ritz.storage.plain import Strings, read_plain, read_strings
from ritz.storage.segments import Segment, arrow_ids
from ritz.storage.sources import Array
from ritz.storage.store import Store
from ritz.tasks.cache import Cache
from ritz.tasks.text.terms import Terms, read_vectors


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

    @classmethod
    def open(cls, store: Store, cache: Cache) -> Self:
        header, parts = store.header, parts_of(store)
        segments = [Segment(parts[name], *sizes) for name, *sizes in header["segments"]]
        settings, facts = Settings(**header["settings"]), Facts(**header["facts"])
        return cls(settings, facts, segments, parts[header["factors"]], cache)

    def write(self, staging: Folder, target: Folder) -> None:
        from ritz.storage.writing import seal

        parts = [self.factors, *(segment.part for segment in self.segments)]
        fields = {
            "shape": [int(self.starts[-1]), self.facts.terms],
            "settings": asdict(self.settings),
            "facts": asdict(self.facts),
            "factors": self.factors.name,
            "segments": [[one.part.name, one.height, one.entries] for one in self.segments],
        }
        seal(staging, "lsa", fields, place_parts(parts, staging, target))

    @cached_property
    def starts(self) -> Array:
        """Each segment's first document, and then their number."""
        return np.cumsum([0, *(segment.height for segment in self.segments)])

    @cached_property
    def terms(self) -> Terms:
        return Terms(self.factors, self.settings.weighting, self.facts.terms)

    @cached_property
    def singular_values(self) -> Array:
        return read_plain(self.factors.store, "s")

    @cached_property
    def words(self) -> Strings:
        """Every word that was counted, the terms among them."""
        return read_strings(self.factors.store, "words")

    @cached_property
    def having(self) -> Array:
        """How many documents have each word."""
        return read_plain(self.factors.store, "having")

    @cached_property
    def word_numbers(self) -> dict[str, int]:
        words = self.words.to_arrow().to_pylist()
        return dict(zip(words, range(len(words)), strict=True))

    @cached_property
    def term_words(self) -> Array:
        return np.flatnonzero(self.terms.columns >= 0)

    @cached_property
    def ids(self) -> Array | Strings:
        ids = [segment.ids() for segment in self.segments]
        if any(isinstance(some, Strings) for some in ids):
            return Strings.from_arrow(arrow_ids(ids))
        return np.concatenate(ids)

    def ids_at(self, positions: Array) -> Any:
        return self.ids.take(positions)

    def positions_of(self, ids: Any, missing_ok: bool = False) -> Array:
        """Where these documents are. 42 and "42" are the same id; "042" is another."""
        ids = ids.tolist() if hasattr(ids, "tolist") else ids
        wanted = [str(one) for one in ([ids] if isinstance(ids, str | int) else ids)]
        found = np.array([self._position_by_id.get(one, -1) for one in wanted], np.int64)
        if not missing_ok and (found < 0).any():
            unknown = [one for one, position in zip(wanted, found, strict=True) if position < 0]
            raise InputError(
                f"no document has the id {named(unknown)}; the model's ids are like "
                f"{named(list(map(str, self.ids_at(np.arange(min(3, self.starts[-1]))))))}"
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
        return self.cache.get(
            ("documents", number), lambda: read_vectors(self.factors, name, shape)
        )

    def term_vectors(self, block: int) -> Array:
        return self.terms.vectors(block, self.facts.k, self.cache)

    def by_segment(self, positions: Array) -> list[tuple[int, Array, Array]]:
        return by_block(self.starts, positions)

    @cached_property
    def _position_by_id(self) -> dict[str, int]:
        return {str(one): position for position, one in enumerate(self.ids.tolist())}


def by_block(starts: Array, positions: Array) -> list[tuple[int, Array, Array]]:
    """Each block that has some of `positions`: its number, which they are, and their rows in it."""
    blocks = starts.searchsorted(positions, "right") - 1
    groups = ((block, np.flatnonzero(blocks == block)) for block in np.unique(blocks).tolist())
    return [(block, chosen, positions[chosen] - starts[block]) for block, chosen in groups]


def named(names: list[str]) -> str:
    more = f" and {len(names) - 10:,} more" if len(names) > 10 else ""
    return ", ".join(map(repr, names[:10])) + more
