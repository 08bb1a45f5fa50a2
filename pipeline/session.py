"""What a computation runs with: a budget, scratch space, and threads or a cluster."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from ritz.pipeline.stores import existing_matrix, scratch_root
from ritz.storage.folders import Folder, Location
from ritz.storage.matrices.ingest import Resources, build_matrix
from ritz.storage.matrices.matrix import Matrix, MemoryMatrix, StoredMatrix
from ritz.storage.matrices.transpose import swapped_entries, transpose_in_memory
from ritz.storage.readers import read_source
from ritz.storage.scratch import MARKER, Scratch
from ritz.storage.sources import Source
from ritz.storage.store import ROOT
from ritz.tasks.execution.buffers import release_spares
from ritz.tasks.execution.memory import (
    capacity_within,
    default_budget,
    parse_budget,
    return_freed_memory,
)
from ritz.tasks.execution.site import Site
from ritz.tasks.execution.team import Team, active_client
from ritz.tasks.execution.threads import local_threads
from ritz.tasks.svd.plan import Machines

if TYPE_CHECKING:
    from ritz.tasks.execution.workers import Workers

_LEFT_BEHIND = 1000
"""Building leaves some bytes for each entry with malloc. At this many, the budget won't notice."""


class Session(ExitStack):
    def __init__(
        self, memory: int | str | None, scratch: Location | None, output: Folder | None
    ) -> None:
        super().__init__()
        self.asked = asked = parse_budget(memory)
        self.root = scratch_root(scratch, output)
        self.threads = local_threads()
        self.capacity = capacity_within(asked or default_budget())
        """Bytes that the driver has left for data."""
        self.workers: Workers | None = None
        if client := active_client():
            from ritz.tasks.execution import workers

            self.workers = workers.Workers(client, asked)
            self.callback(self.workers.close)
        self._built: list[MemoryMatrix] = []
        self.callback(release_spares)

    @property
    def machines(self) -> Machines:
        if not self.workers:
            return Machines(self.capacity, self.threads, self.capacity)
        capacity = capacity_within(self.workers.budget)
        return Machines(capacity, self.workers.threads, self.capacity, self.workers.count)

    def matrix(self, source: Any) -> Matrix:
        """`source` as a matrix that the workers can read."""
        found = existing_matrix(source)
        return self.build(read_source(source)) if found is None else found

    def transposed(self, matrix: Matrix) -> Matrix:
        quick = transpose_in_memory(matrix, self._hold, self.threads)
        return self._counted(quick) if quick else self.build(swapped_entries(matrix))

    def build(self, source: Source) -> Matrix:
        """Build a matrix for this session: in memory if it is small enough, else in scratch."""
        scratch = self.enter_context(Scratch(self.root))
        resources = Resources(self.capacity, self.threads, scratch)
        return self._counted(
            build_matrix(source, resources, lambda: scratch.folder / "matrix.zarr", self._hold)
        )

    def let_go(self, keep: Matrix | None = None) -> None:
        """Free the entries of the matrices that this session built in memory, but for `keep`.

        Memory that is used again comes much cheaper than new pages do.
        """
        for matrix in self._built:
            if matrix is not keep:
                matrix.held.clear()

    @property
    def _hold(self) -> int:
        return 0 if self.workers else self.capacity // 4

    def _counted(self, matrix: Matrix) -> Matrix:
        if isinstance(matrix, MemoryMatrix):
            self._built.append(matrix)
            self.capacity -= sum(partition.nbytes for partition in matrix.held)
        if matrix.nnz * _LEFT_BEHIND > self.capacity:
            return_freed_memory()
        return matrix

    @contextmanager
    def team(
        self, matrix: Matrix, key: str, staging: Folder | None
    ) -> Iterator[tuple[Team, Scratch]]:
        """A team to work on `matrix`, with the scratch folder that a run of this `key` left."""
        needs = [(matrix.store.folder, ROOT)] if isinstance(matrix, StoredMatrix) else []
        if self.workers and staging:
            staging.write(MARKER, b"")
            needs.append((staging, MARKER))
        with Scratch(self.root, key) as scratch:
            yield self._team(scratch, needs), scratch
        if self.workers and staging:
            staging.delete(MARKER)

    @contextmanager
    def team_over(self, folders: Iterable[Folder]) -> Iterator[Team]:
        """A team to work in stores and in other scratch folders."""
        needs = [(one, MARKER if one.has(MARKER) else ROOT) for one in folders if self.workers]
        with Scratch(self.root) as scratch:
            yield self._team(scratch, needs)

    def _team(self, scratch: Scratch, needs: list[tuple[Folder, str]]) -> Team:
        if self.workers:
            self.workers.close()
            self.workers.open(scratch.folder, [*needs, (scratch.folder, MARKER)])
        return Team(Site(scratch, self.capacity, self.threads, shares=False), self.workers)
