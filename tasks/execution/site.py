"""One process's part in a run: its threads, and what it keeps in memory.

A site keeps within its capacity by order of need. Working memory comes first. Panels come next,
and go to scratch when there is no room. Partitions get what is left, and are otherwise read again.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from ritz.storage.chunks import TRAILER, bytes_of, write_chunk
from ritz.storage.errors import StoreError
from ritz.storage.folders import Folder
from ritz.storage.matrices.matrix import START, Matrix, MemoryMatrix
from ritz.storage.matrices.partition import Partition
from ritz.storage.sources import Array
from ritz.storage.threads import map_ahead
from ritz.tasks.execution.buffers import address_of, allocate, release_spares
from ritz.tasks.execution.lanes import run_lanes
from ritz.tasks.execution.panels import Panel, Span

Result = TypeVar("Result")

READERS = 8

_BYTE = np.dtype(np.uint8)


class HasFolder(Protocol):
    @property
    def folder(self) -> Folder: ...


@dataclass(slots=True)
class Held:
    """A piece of a panel, in memory."""

    panel: Panel
    start: int
    array: Array
    origin: int
    """The address that the panel's row 0 would have."""
    filed: bool = False


class Site:
    def __init__(self, scratch: HasFolder, capacity: int, threads: int, shares: bool) -> None:
        """A site that `shares` puts every panel it writes in scratch, for other processes."""
        self.capacity, self.threads, self.shares = capacity, threads, shares
        self.held: dict[str, Held] = {}
        self._scratch = scratch
        self._files: dict[str, list[str]] = {}
        self._partitions: dict[int, tuple[Partition, int]] = {}
        self._working = self._used = 0
        self._guard, self._stopping = threading.Lock(), threading.Event()

    def parallel(
        self, name: str, work: Callable[..., Result], spans: Sequence[Span], brief: bool = False
    ) -> list[Result]:
        """Call `work(start, stop)` for each span, on a thread of its own. See `run_lanes`."""
        if len(spans) == 1:
            return [work(*spans[0])]
        stopping = self._stopping = threading.Event()
        try:
            return run_lanes(name, lambda lane: work(*spans[lane]), len(spans), stopping, brief)
        finally:
            self._stopping = threading.Event()

    def stop_if_asked(self) -> None:
        """Long work in a lane calls this between its parts."""
        if self._stopping.is_set():
            raise CancelledError

    def threads_within(self, each: int) -> int:
        """How many threads can have this much working memory and leave most for the caches."""
        return max(min(self.threads, self.capacity // (3 * each)), 1)

    def reserve(self, working: int) -> None:
        """Make room for working memory. The room stays free, or each step would undo the last."""
        if working <= self._working:
            return
        self._working = working
        self._evict_partitions(0)
        for name in list(self.held):
            if self._free() >= 0:
                break
            self.file(name)
            self._used -= self.held.pop(name).array.nbytes

    def set_aside(self, size: int) -> None:
        """Give up memory for good, to the result of a run that has made its last pass."""
        self._evict_partitions(self.capacity + 1)
        self.capacity -= size
        self._working = 0
        self.reserve(1)

    def end_phase(self) -> None:
        """Give back the room that `reserve` keeps."""
        self._working = 0
        release_spares()  # The next phase's buffers are of other sizes.

    def forget(self, live: set[str], pinned: frozenset[str]) -> None:
        """Drop the panels that are not `live`, and their files unless those are `pinned`."""
        for name in self.held.keys() - live:
            self._used -= self.held.pop(name).array.nbytes
        if self._files:
            for name in self._files.keys() - live - pinned:
                for file in self._files.pop(name):
                    self._scratch.folder.delete(file)

    def hold(self, panel: Panel, start: int, stop: int, array: Array | None = None) -> Held | None:
        """Take these rows of a panel into memory, if there is room. `array` may have them."""
        size = (stop - start) * panel.row_bytes
        if panel.name in self.held:  # A task of a lost worker has come here as well.
            self.file(panel.name)
            self._used -= self.held.pop(panel.name).array.nbytes
        if size > self._free():
            if size > self._free() + sum(size for _, size in self._partitions.values()):
                return None
            self._evict_partitions(size)
        if array is None:
            array = allocate((stop - start, panel.width), panel.dtype)
        self._used += size
        origin = address_of(array) - start * panel.row_bytes
        held = self.held[panel.name] = Held(panel.within(0, 0), start, array, origin)
        return held

    def file(self, name: str) -> None:
        """See that a panel is in scratch, so far as this site holds it."""
        held = self.held.get(name)
        if held and not held.filed:
            self.write(held.panel, held.start, held.array)
            held.filed = True

    def write(self, panel: Panel, start: int, array: Array, term: int = 0) -> Span:
        piece = (start, start + len(array))
        write_chunk(self._scratch.folder, panel.file(piece, term), array)
        self._files.setdefault(panel.name, []).append(panel.file(piece, term))
        return piece

    def holding(self, panel: Panel, start: int, stop: int) -> Held | None:
        held = self.held.get(panel.name)
        return (
            held if held and held.start <= start and stop <= held.start + len(held.array) else None
        )

    def read(self, panel: Panel, start: int, stop: int) -> Array:
        """Some rows of a panel, not to be changed."""
        self.stop_if_asked()
        if held := self.holding(panel, start, stop):
            return held.array[start - held.start : stop - held.start]
        array = allocate((stop - start, panel.width), panel.dtype)

        def fill(piece: Span) -> None:
            first, last = max(piece[0], start), min(piece[1], stop)
            into = array[first - start : last - start]
            if held := self.holding(panel, first, last):
                into[:] = held.array[first - held.start : last - held.start]
                return

            def further(term: int) -> Array:
                return self._read_file(panel, piece, term, first, allocate(into.shape, into.dtype))

            self._read_file(panel, piece, 0, first, into)
            for addend in _overlapped(further, range(1, panel.terms)):
                into += addend

        list(_overlapped(fill, panel.pieces_within(start, stop)))
        return array

    def keep_partitions(self, matrix: Matrix) -> None:
        """Drop the cached partitions that have become another site's."""
        for start in self._partitions.keys() - set(matrix.table[:, START].tolist()):
            self._used -= self._partitions.pop(start)[1]

    def partitions(self, matrix: Matrix, first: int, last: int, shift: int) -> Iterator[Partition]:
        """Yield partitions with their values times 2**`shift`, reading one ahead of the caller.

        A partition that is not cached lasts only until the next is asked for.
        """
        if isinstance(matrix, MemoryMatrix) and not shift:
            return iter(matrix.held[first:last])
        starts = matrix.table[:, START].tolist()
        if all(start in self._partitions for start in starts[first:last]):
            return iter([self._partitions[start][0] for start in starts[first:last]])
        sizes = matrix.partition_bytes.tolist()
        buffers: dict[int, Array] = {}

        def fetch(index: int) -> Partition:
            if starts[index] in self._partitions:
                return self._partitions[starts[index]][0]
            with self._guard:
                cached = sizes[index] <= self._free()
                self._used += sizes[index] * cached
            if not cached and index % 2 not in buffers:
                buffers[index % 2] = allocate((max(sizes[first:last]),), _BYTE)
            buffer = allocate((sizes[index],), _BYTE) if cached else buffers[index % 2]
            partition = matrix.read(index, buffer)
            if shift:
                into = None if isinstance(matrix, MemoryMatrix) else partition.values
                partition = partition._replace(values=np.ldexp(partition.values, shift, out=into))
            if cached:
                self._partitions[starts[index]] = (partition, sizes[index])
            return partition

        return map_ahead(fetch, range(first, last), 1)

    def _free(self) -> int:
        return self.capacity - self._working - self._used

    def _evict_partitions(self, needed: int) -> None:
        while self._partitions and self._free() < needed:
            self._used -= self._partitions.popitem()[1][1]

    def _read_file(self, panel: Panel, piece: Span, term: int, first: int, into: Array) -> Array:
        folder, name = self._scratch.folder, panel.file(piece, term)
        try:
            size = folder.read_into(name, bytes_of(into), (first - piece[0]) * panel.row_bytes)
        except FileNotFoundError:
            size = 0
        if size != (piece[1] - piece[0]) * panel.row_bytes + TRAILER:
            raise StoreError(f"the scratch file {folder}/{name} was lost or cut short; run again")
        return into


def _overlapped(read: Callable[[Any], Result], parts: Sequence[Any]) -> Iterator[Result]:
    """With a file from each of many workers, waiting for them one by one would be the main cost."""
    return map_ahead(read, parts, READERS) if len(parts) > READERS else map(read, parts)


class PanelWriter:
    """Writes some rows of a panel tile by tile: into memory if there is room, else to scratch."""

    def __init__(self, site: Site, panel: Panel, start: int, stop: int, hold: bool = True) -> None:
        self._site, self._panel, self._span = site, panel, (start, stop)
        self.held = site.hold(panel, start, stop) if hold else None
        self._pieces: list[Span] = []

    def blank(self, start: int, stop: int) -> Array:
        """Where to put a tile; pass it to `done` when it is filled."""
        if self.held:
            return self.held.array[start - self.held.start : stop - self.held.start]
        return allocate((stop - start, self._panel.width), self._panel.dtype)

    def done(self, start: int, tile: Array) -> None:
        if not self.held:
            self._pieces.append(self._site.write(self._panel, start, tile))

    def put(self, start: int, values: Any) -> None:
        tile = self.blank(start, start + len(values))
        tile[:] = values
        self.done(start, tile)

    def close(self) -> list[Span]:
        if not self.held:
            return sorted(self._pieces)
        if self._site.shares:
            self._site.file(self._panel.name)
        return [self._span]
