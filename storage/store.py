"""What every kind of store shares: a versioned header, and a checksum for each of its files.

Zarr reads a missing chunk as zeros and cannot tell when two chunks have changed places, so every
read here goes past the store's own list of checksums.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeAlias, TypeVar

from crc32c import crc32c

from ritz.storage.chunks import intact, recorded_checksum
from ritz.storage.errors import StoreError
from ritz.storage.folders import Folder, Location, folder_at
from ritz.storage.threads import STREAM_THREADS, map_ahead

FORMAT_VERSION = 1
ROOT = "zarr.json"
CHECKSUMS = "checksums/zarr.json"

_BATCH = 16
"""Half of a store's files are metadata, which is read sooner than a thread is woken."""

Checksums: TypeAlias = dict[str, int]
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Store:
    folder: Folder
    header: dict[str, Any]
    checksums: Checksums

    @property
    def kind(self) -> str:
        return str(self.header["kind"])

    def has(self, array: str) -> bool:
        return f"{array}/{ROOT}" in self.checksums

    def read(self, name: str) -> bytes:
        try:
            content = self.folder.read(name)
        except FileNotFoundError:
            raise self.damaged(name, "is missing") from None
        self._check(name, content, self.checksums.get(name))
        return content

    def read_into(self, name: str, buffer: memoryview, checksum: int) -> None:
        """Read a file that must be exactly as long as `buffer`."""
        try:
            size = self.folder.read_into(name, buffer)
        except FileNotFoundError:
            raise self.damaged(name, "is missing") from None
        if size != len(buffer):
            state = "is truncated" if size < len(buffer) else "was altered"
            raise self.damaged(name, f"{state}: it has {size:,} bytes, not {len(buffer):,}")
        self._check(name, buffer, checksum)

    def verify(self, only: Iterable[str] | None = None) -> None:
        """Read every file, and raise one error that names the damaged ones."""
        names = sorted(self.checksums if only is None else only)

        def fault(name: str) -> StoreError | None:
            try:
                self.read(name)
            except StoreError as error:
                return error
            return None

        batches = [names[at : at + _BATCH] for at in range(0, len(names), _BATCH)]
        errors = map_ahead(lambda batch: [*map(fault, batch)], batches, STREAM_THREADS)
        found = zip(names, chain.from_iterable(errors), strict=True)
        faults = [(name, error) for name, error in found if error]
        if len(faults) == 1:
            raise faults[0][1]
        if faults:
            others = ", ".join(name for name, _ in faults[1:21])
            raise StoreError(f"{faults[0][1]}. {len(faults) - 1} more, among them: {others}")

    def damaged(self, name: str, state: str) -> StoreError:
        return StoreError(
            f"{self.folder}/{name} {state}. The store is damaged, or was replaced after it was "
            "opened; restore it from a copy or make it again"
        )

    def _check(self, name: str, content: bytes | memoryview, checksum: int | None) -> None:
        whole = name.endswith(ROOT) or intact(content)
        if not whole or checksum_of(name, content) != checksum:
            raise self.damaged(name, "was altered or truncated: its checksum is wrong")


def checksum_of(name: str, content: bytes | memoryview) -> int:
    return crc32c(content) if name.endswith(ROOT) else recorded_checksum(content)


def header_checksum(header: dict[str, Any]) -> int:
    fields = {key: value for key, value in header.items() if key != "checksum"}
    return crc32c(json.dumps(fields, sort_keys=True).encode())


def digest(*parts: object) -> str:
    """32 hexadecimal digits that stand for some plain values."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).hexdigest()


def staging_folder(target: Folder) -> Folder:
    """Where the store for `target` is written before it is published."""
    return target.parent / f".{target.name}.staging"


def find_root(folder: Folder) -> Folder | None:
    """The folder that holds this store's header, if any.

    A writer that died between retiring the old store and publishing the new one leaves the new
    one complete, in staging.
    """
    places = (folder, staging_folder(folder.resolved()))
    return next((place for place in places if place.has(ROOT)), None)


def read_header(folder: Folder) -> dict[str, Any] | None:
    """The `ritz` attribute of the Zarr group in `folder`; None if it is some other Zarr node."""
    try:
        header = json.loads(folder.read(ROOT)).get("attributes", {}).get("ritz")
    except (ValueError, AttributeError):
        raise Store(folder, {}, {}).damaged(ROOT, "is not valid Zarr metadata") from None
    return header if isinstance(header, dict) else None


def open_store(location: Location) -> Store:
    given = folder_at(location)
    folder = find_root(given)
    if folder is None and not given.exists():
        raise FileNotFoundError(f"there is no store at {given}; check the path")
    header = read_header(folder) if folder else None
    if folder is None or header is None:
        raise StoreError(
            f"{given} is not a ritz store: it has no {ROOT} with a ritz header. "
            "`ritz ingest` makes a store from a matrix file"
        )
    if header.get("version") != FORMAT_VERSION:
        raise StoreError(
            f"{folder} has format version {header.get('version')}, and this ritz reads version "
            f"{FORMAT_VERSION}; upgrade ritz"
        )
    store = Store(folder, header, {CHECKSUMS: header.get("checksums", 0)})
    if header.get("checksum") != header_checksum(header):
        raise store.damaged(ROOT, "was altered: its checksum is wrong")
    return replace(store, checksums=json.loads(store.read(CHECKSUMS))["attributes"])


def read_store(location: Location, read: Callable[[Store], Result]) -> Result:
    """Open a store and `read` it. A failure may only mean that it was replaced at that moment."""
    for _ in range(2):
        with suppress(StoreError, FileNotFoundError):
            return read(open_store(location))
    return read(open_store(location))
