"""Components that are learned from a stream of rows, by the generalized Hebbian algorithm."""

import math
import numbers
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse

from ritz.pipeline.arguments import check_count
from ritz.pipeline.projection import project, reconstruct
from ritz.pipeline.session import Session
from ritz.pipeline.stores import existing_matrix
from ritz.storage.display import notebook_view
from ritz.storage.errors import InputError
from ritz.storage.folders import Location, folder_at
from ritz.storage.matrices.matrix import START, Matrix, StoredMatrix
from ritz.storage.models.homes import Homes
from ritz.storage.readers.matrices.blocks import is_stream, read_rounds
from ritz.storage.readers.matrices.pieces import join_rows, regrouped
from ritz.storage.sources import Array, Ordered, RowBlock
from ritz.storage.store import Store
from ritz.tasks.execution.memory import parse_budget
from ritz.tasks.svd.batches import BATCH_ENTRIES, check_room, principal_axes
from ritz.tasks.svd.hebbian import Lesson, Memory, learn, tracked_vectors

_CHUNK_ENTRIES = 2**19
_ROUND_BYTES = 200
"""Of the budget, for each entry of the rows that are gathered from a stream at one time."""

_BLOCK_ENTRIES = 40
"""A waiting block's own objects take as much memory as this many entries."""

_SETTINGS = ("k", "center", "half_life", "seed")


class GHA:
    """The `k` leading right singular vectors of all the rows seen, in memory for k x columns.

    There is no step size. Work runs on threads, or on the active `distributed.Client`.

    center: learn the components of the rows less their running mean.
    half_life: for data that drifts, the number of later rows that halves a row's weight.
    """

    def __init__(
        self,
        k: int,
        *,
        center: bool = False,
        half_life: float | None = None,
        seed: int = 0,
        memory: int | str | None = None,
        scratch: Location | None = None,
    ) -> None:
        check_count("k", k)
        check_count("seed", seed, 0)
        parse_budget(memory)
        if half_life is not None and not (
            isinstance(half_life, numbers.Real) and 0 < float(half_life) < math.inf
        ):
            raise InputError(f"half_life must be a positive number of rows, not {half_life!r}")
        self.k, self.center, self.seed = int(k), bool(center), int(seed)
        self.half_life = None if half_life is None else float(half_life)
        self.memory, self.scratch = memory, scratch
        self._learned = 0
        self._waiting: list[RowBlock] = []
        self._waiting_rows = self._waiting_width = self._waiting_entries = 0
        self.bookmarks: dict[str, int] = {}
        """How far each store has been read, and where the indices of standard input start."""
        self._homes = Homes()
        self._largest = 0.0
        factor = np.empty((0, tracked_vectors(self.k)))
        self._state = Memory(factor, 0.0, np.empty(0) if center else None)

    def __repr__(self) -> str:
        rows, columns = self.shape
        return f"<ritz GHA of {rows:,} x {columns:,}, k={self.k}>"

    def _repr_html_(self) -> str:
        settings = {name: getattr(self, name) for name in _SETTINGS}
        return notebook_view("ritz GHA", {"shape": self.shape} | settings)

    @property
    def path(self) -> str | None:
        """The store that it was last opened from or saved to."""
        return self._homes.path

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and the columns seen."""
        return self.n_samples_seen_, max(len(self._state.factor), self._waiting_width)

    @property
    def n_samples_seen_(self) -> int:
        return self._learned + self._waiting_rows

    @property
    def components_(self) -> Array:
        """(k, columns), orthonormal. The entry of largest magnitude in each is positive."""
        return self._settled()._axes[0]

    @property
    def singular_values_(self) -> Array:
        """Of the rows seen, each scaled by the root of the weight that it has left."""
        return self._settled()._axes[1]

    @property
    def mean_(self) -> Array | None:
        return self._settled()._state.mean

    def partial_fit(self, rows: Any) -> Self:
        """Learn from more rows: anything that `ingest` reads, or an iterator that may never end.

        Blocks may differ in width, and columns that a block lacks are zeros. If one is refused,
        those before it have been learned. Small arrays wait until they fill a batch or a result
        is asked for, since one large batch is both faster and more accurate than many small ones.
        """
        if (
            scipy.sparse.issparse(rows) or isinstance(rows, np.ndarray)
        ) and rows.size < BATCH_ENTRIES:
            return self._wait_with(rows)
        self._settled()
        if not is_stream(rows):
            with self._session() as session:
                self._learn(session, session.matrix(rows))
        else:
            self._learn_stream(rows)
        return self

    def catch_up(self, store: Any) -> int:
        """Learn the rows that a stored matrix has gained since the last call. Return how many."""
        matrix = existing_matrix(getattr(store, "path", store))
        if not isinstance(matrix, StoredMatrix):
            raise InputError("`catch_up` follows a stored matrix; give others to `partial_fit`")
        name, starts = matrix.store.folder.resolved().url, matrix.table[:, START]
        done = self.bookmarks.get(name, 0)
        if done == matrix.shape[0]:
            return 0
        if done not in starts:
            raise InputError(f"{name} was replaced after {done:,} of its rows had been learned")
        with self._settled()._session() as session:
            self._learn(session, matrix.section(int(starts.searchsorted(done)), len(starts)))
        self.bookmarks[name] = matrix.shape[0]
        return matrix.shape[0] - done

    def transform(self, rows: Any) -> Array:
        """The (n, k) coordinates of rows. Sparse ones may lack later columns, or have new ones."""
        if scipy.sparse.issparse(rows) and rows.ndim == 2 and rows.shape[1] != self.shape[1]:
            rows = scipy.sparse.csr_array(rows, copy=True)
            rows.resize(rows.shape[0], self.shape[1])
        return project(rows, self.components_, self.mean_)

    def inverse_transform(self, coordinates: Any) -> Array:
        return reconstruct(coordinates, self.components_, self.mean_)

    def pad_columns(self, before: int, after: int) -> None:
        """Add columns that were zero in every row so far; a negative count drops first ones."""
        self._settled()._pad(before, after)

    def save(self, path: Location, overwrite: bool = False) -> None:
        """Write the whole state. Saving again to the same store needs no `overwrite`."""
        from ritz.storage.writing import seal, write_array

        self._require_rows()
        target, state = folder_at(path).resolved(), self._settled()._state
        header = {name: getattr(self, name) for name in (*_SETTINGS, "bookmarks")}
        header |= {"shape": list(self.shape), "weight": state.weight, "max_abs": self._largest}
        with self._homes.saving(target, overwrite) as folder:
            step = max(_CHUNK_ENTRIES // state.factor.shape[1], 1)
            checksums = write_array(folder, "factor", state.factor, step)
            if state.mean is not None:
                checksums |= write_array(folder, "mean", state.mean, _CHUNK_ENTRIES)
            seal(folder, "gha", header, checksums)

    @classmethod
    def open(
        cls, store: Store, memory: int | str | None = None, scratch: Location | None = None
    ) -> Self:
        from ritz.storage.arrays import StoredArray
        from ritz.storage.plain import require

        header = store.header
        gha = cls(**{name: header[name] for name in _SETTINGS}, memory=memory, scratch=scratch)
        factor, columns = np.asarray(StoredArray(store, "factor")), header["shape"][1]
        mean = np.asarray(StoredArray(store, "mean")) if gha.center else None
        require(store, "factor", factor.shape[:-1] == (columns,) and factor.dtype == "f8")
        require(store, "mean", mean is None or mean.shape == (columns,) and mean.dtype == "f8")
        gha._state = Memory(factor, header["weight"], mean)
        gha._learned, gha._largest = header["shape"][0], header["max_abs"]
        gha.bookmarks, gha._homes = dict(header["bookmarks"]), Homes(store)
        return gha

    @classmethod
    def describe(cls, store: Store) -> dict[str, Any]:
        return cls.open(store).summary()

    @classmethod
    def arrays(cls, stored: "Store | GHA") -> dict[str, Any]:
        gha = cls.open(stored) if isinstance(stored, Store) else stored
        return {"s": gha.singular_values_, "vt": gha.components_, "mean": gha.mean_}

    def summary(self) -> dict[str, Any]:
        """The settings and the singular values, as plain values."""
        values = self.singular_values_.tolist() if self.k <= self.shape[1] else []
        return {name: getattr(self, name) for name in _SETTINGS} | {"s": values}

    def _session(self) -> Session:
        return Session(self.memory, self.scratch, None)

    def _wait_with(self, rows: Any) -> Self:
        for source in read_rounds([rows], BATCH_ENTRIES):
            for block in source.blocks:
                self._waiting.append(block)
                self._waiting_rows += len(block.starts) - 1
                self._waiting_width = max(self._waiting_width, block.width)
                self._waiting_entries += len(block.values) + len(block.starts) + _BLOCK_ENTRIES
        return self._settled() if self._waiting_entries >= 2 * BATCH_ENTRIES else self

    def _settled(self) -> Self:
        """Learn the rows that are waiting."""
        if self._waiting:
            with self._session() as session:
                blocks = regrouped(self._waiting, join_rows)
                self._learn(session, session.build(Ordered(blocks, self._waiting_entries)))
            self._waiting = []
            self._waiting_rows = self._waiting_width = self._waiting_entries = 0
        return self

    def _learn_stream(self, rows: Any) -> None:
        with self._session() as session:
            machines = session.machines
            entries = BATCH_ENTRIES * machines.threads * max(machines.workers, 1)
        for source in read_rounds(rows, min(entries, machines.driver_capacity // _ROUND_BYTES)):
            with self._session() as session:
                self._learn(session, session.build(source))

    def _pad(self, before: int, after: int) -> None:
        def padded(array: Array) -> Array:
            widths = [(max(before, 0), after), (0, 0)][: array.ndim]
            return np.pad(array[max(-before, 0) :], widths)

        factor, mean = padded(self._state.factor), self._state.mean
        self._become(Memory(factor, self._state.weight, None if mean is None else padded(mean)))

    def _learn(self, session: Session, matrix: Matrix) -> None:
        seen, columns = self._learned, max(self.shape[1], matrix.shape[1])
        matrix = replace(matrix, shape=(matrix.shape[0], columns))
        check_room(matrix, tracked_vectors(self.k), session.machines, "GHA")
        if new := columns - len(self._state.factor):
            self._pad(0, new)
        largest, state = max(self._largest, matrix.max_abs), self._state
        if change := _shift(largest) - _shift(self._largest):
            state = replace(state, factor=np.ldexp(state.factor, change))
        lesson = Lesson((self.seed, seen), _shift(largest), self.half_life or math.inf)
        stores = [matrix.store.folder] if isinstance(matrix, StoredMatrix) else []
        with session.team_over(stores) as team:
            state = learn(team, matrix, state, lesson)
        first, last = matrix.row_span
        self._largest, self._learned = largest, seen + last - first
        self._become(state)

    def _become(self, state: Memory) -> None:
        self._state = state
        vars(self).pop("_axes", None)

    def _require_rows(self) -> None:
        if not self.n_samples_seen_:
            raise InputError("this GHA has seen no rows; call `partial_fit` first")

    @cached_property
    def _axes(self) -> tuple[Array, Array]:
        self._require_rows()
        if self.k > self.shape[1]:
            raise InputError(
                f"k={self.k} is too large for the {self.shape[1]} columns seen so far; lower k"
            )
        vectors, values = principal_axes(self._state.factor, self.k)
        return vectors, np.ldexp(values, -_shift(self._largest))


def _shift(largest: float) -> int:
    """The state is of the rows times this power of two, which keeps its squares in range."""
    return min(-math.frexp(largest)[1], 1000)
