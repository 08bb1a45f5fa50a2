"""Named arrays that never change, in memory or in a part of a store."""

import uuid
from typing import Any, Self

from ritz.storage.folders import Folder
from ritz.storage.models.ids import Ids
from ritz.storage.parts import Part, Workshop, place_parts
from ritz.storage.plain import Strings, read_ids, read_plain, read_strings, require, write_plain
from ritz.storage.sources import Array
from ritz.storage.store import Checksums, Store


class Bundle:
    def __init__(self, name: str, held: dict[str, Any], part: Part | None = None) -> None:
        self.name, self.held, self.part = name, held, part
        self._written: Checksums = {}

    @classmethod
    def of(cls, workshop: Workshop | None = None, **arrays: Array | Strings | None) -> Self:
        """Hold the arrays or, given a workshop, write them there."""
        given = {name: array for name, array in arrays.items() if array is not None}
        if workshop is None:
            return cls(uuid.uuid4().hex[:16], given)
        part = workshop.new_part()
        return cls(part.name, {}, part.with_files(write_plain(part.store.folder, **given)))

    def __contains__(self, name: str) -> bool:
        return self.part.store.has(name) if self.part else name in self.held

    def array(self, name: str, kind: str, *lengths: int | None) -> Array:
        """See `read_plain`."""
        self.require(name, name in self)
        return read_plain(self.part.store, name, kind, *lengths) if self.part else self.held[name]

    def ids(self, name: str, count: int | None = None) -> Ids:
        self.require(name, name in self)
        return Ids(read_ids(self.part.store, name, count) if self.part else self.held[name])

    def require(self, name: str, sound: Any) -> None:
        if self.part:
            require(self.part.store, name, sound)

    def in_memory(self) -> "Bundle":
        """For a pickle, which scratch and stores may not outlast."""
        if self.part is None:
            return self
        store = self.part.store
        names = {file.partition("/")[0] for file in store.checksums if "/" in file}
        texts = {name for name in names if f"{name}_starts" in names}
        plain = names - texts - {f"{name}_starts" for name in texts}
        held = {name: read_strings(store, name) for name in texts}
        return Bundle(self.name, held | {name: read_plain(store, name) for name in plain})


def place_bundles(bundles: list[Bundle], staging: Folder, target: Folder) -> Checksums:
    """Put bundles in the staging folder of `target`, writing only those that it lacks."""
    parts = []
    for bundle in bundles:
        if bundle.part:
            parts.append(bundle.part)
        elif bundle._written and all(map((target / bundle.name).has, bundle._written)):
            parts.append(Part(Store(target / bundle.name, {}, bundle._written)))
        else:
            bundle._written = write_plain(staging / bundle.name, **bundle.held)
            parts.append(Part(Store(staging / bundle.name, {}, {})))
    fresh = {
        f"{bundle.name}/{name}": checksum
        for bundle in bundles
        for name, checksum in bundle._written.items()
    }
    return fresh | place_parts(parts, staging, target)
