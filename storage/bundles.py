"""Named arrays that never change, in memory or in a part of a store."""

import uuid
from typing import Any, Self

from ritz.storage.folders import Folder
from ritz.storage.parts import Part, Workshop, place_parts
from ritz.storage.plain import Strings, read_plain, read_strings, write_plain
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

    def __getitem__(self, name: str) -> Any:
        if self.part is None:
            return self.held[name]
        self.require(name in self, name)
        is_text = f"{name}_starts" in self
        return (read_strings if is_text else read_plain)(self.part.store, name)

    def get(self, name: str) -> Any:
        return self[name] if name in self else None  # noqa: SIM401

    def require(self, sound: Any, name: str) -> None:
        """Checksums do not show that a store's arrays agree, and kernels check no index."""
        if self.part and not sound:
            raise self.part.store.damaged(name, "does not fit the rest of the model")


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
