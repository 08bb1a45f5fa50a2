"""Stores that are put together from parts which never change, so that saving again is cheap."""

import os
import uuid
import weakref
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from ritz.storage.folders import Folder, LocalFolder, RemoteFolder
from ritz.storage.held import held
from ritz.storage.scratch import Scratch
from ritz.storage.store import Checksums, Store
from ritz.storage.threads import map_ahead


class Workshop:
    """Scratch space for new parts. It lasts for as long as one of them is in use."""

    def __init__(self, root: Folder | None) -> None:
        scratch = Scratch(root)
        self.folder = scratch.folder
        self.close = weakref.finalize(self, _close, scratch, os.getpid())

    def new_part(self) -> "Part":
        return Part(Store(self.folder / uuid.uuid4().hex[:16], {}, {}), self)

    def unpack(self, name: str, checksums: Checksums, files: dict[str, bytes]) -> "Part":
        for file, content in files.items():
            (self.folder / name).write(file, content)
        return Part(Store(self.folder / name, {}, checksums), self)


@dataclass(frozen=True, eq=False)
class Part:
    """A Zarr group with a name of its own, in a store or in a workshop."""

    store: Store
    workshop: Workshop | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, (self.store,)  # Only the process that made a workshop may remove it.

    @property
    def name(self) -> str:
        return self.store.folder.name

    def packed(self) -> tuple[str, Checksums, dict[str, bytes]]:
        """For a pickle, which scratch and stores may not outlast. See `Workshop.unpack`."""
        store = self.store
        return self.name, store.checksums, {name: store.read(name) for name in store.checksums}

    def with_files(self, checksums: Checksums) -> Self:
        return replace(self, store=replace(self.store, checksums=self.store.checksums | checksums))


def parts_of(store: Store, first: Iterable[str] = ()) -> dict[str, Part]:
    """Parts are read when they are needed, so their files are looked for and held now.

    first: the parts to hold if not all can be, as the next save will replace them.
    """
    if lost := store.checksums.keys() - _files_in(store.folder):
        raise store.damaged(min(lost), "is missing")
    found: dict[str, Checksums] = {name: {} for name in first}
    for name, checksum in store.checksums.items():
        group, _, within = name.partition("/")
        found.setdefault(group, {})[within] = checksum
    return {
        name: Part(Store(held(store.folder / name, files), {}, files))
        for name, files in found.items()
    }


def place_parts(parts: Iterable[Part], staging: Folder, target: Folder) -> Checksums:
    """Put parts in the staging folder of `target`, writing only those that it lacks."""
    from ritz.storage.writing import write_group

    def place(part: Part) -> Checksums:
        # Links into someone's other store would let damage to one reach both.
        origins = [part.store.folder] * bool(part.workshop) + [target / part.name]
        files = {name: value for name, value in part.store.checksums.items() if "/" in name}
        for name in files:
            if not any(_share(origin, staging / part.name, name) for origin in origins):
                (staging / part.name).write(name, part.store.read(name))
        listed = {f"{part.name}/{name}": value for name, value in files.items()}
        return listed | write_group(staging, part.name)

    return {name: value for placed in map_ahead(place, parts, 4) for name, value in placed.items()}


def _files_in(folder: Folder) -> set[str]:
    if isinstance(folder, RemoteFolder):
        files, root = folder.locate()
        return {path.removeprefix(f"{root}/") for path in files.find(root)}
    return {
        f"{inside[len(folder.url) + 1 :].replace(os.sep, '/')}/{name}"
        for inside, _, names in os.walk(folder.url)
        for name in names
    }


def _share(origin: Folder, destination: Folder, name: str) -> bool:
    """Give `destination` a file without sending its bytes, where the file system can."""
    with suppress(OSError):
        if isinstance(origin, LocalFolder) and isinstance(destination, LocalFolder):
            os.makedirs(os.path.dirname(f"{destination}/{name}"), exist_ok=True)
            os.link(f"{origin}/{name}", f"{destination}/{name}")
            return True
        if isinstance(origin, RemoteFolder) and isinstance(destination, RemoteFolder):
            (files, source), (same, copy) = origin.locate(name), destination.locate(name)
            if files.protocol == same.protocol:
                files.cp_file(source, copy)
                return True
    return False


def _close(scratch: Scratch, owner: int) -> None:
    if os.getpid() == owner:  # A forked child must leave its parent's files alone.
        scratch.close()
