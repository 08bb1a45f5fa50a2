"""An SVD, the evidence for it, and its store."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ritz.storage.commit import committing
from ritz.storage.folders import Folder, Location, folder_at
from ritz.storage.labels import NAMES, AxisLabels, Labels, read_labels, write_labels
from ritz.storage.sources import Array
from ritz.storage.store import Checksums, Store

if TYPE_CHECKING:
    from ritz.storage.arrays import StoredArray

_CHUNK_ENTRIES = 2**20


@dataclass(frozen=True, eq=False)
class Report:
    """How a result was computed, and how good it was measured to be."""

    converged: bool
    """Whether it meets the accuracy contract at `tol`."""
    residuals: Array = field(repr=False)
    """For each triplet, the larger of ‖Av − σu‖ and ‖Aᵀu − σv‖."""
    orthogonality: float
    """A bound on the entries of UᵀU − I and VᵀV − I."""
    passes: int
    """Full reads of the matrix, those before a resumed checkpoint included."""
    seconds: float
    method: str
    tol: float
    seed: int
    precision: str
    block_width: int | None
    streamed: bool
    """Whether most of the matrix was read again in each pass, for want of memory."""
    sharded: bool
    """Whether the workers, and not the driver, held the basis."""
    workers: int
    """0 on the threaded scheduler."""
    resumed_after: int
    """The passes that a checkpoint spared; 0 for a fresh run."""

    def summary(self) -> dict[str, Any]:
        """All but the residuals, as plain values."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "residuals"}


@dataclass(frozen=True, eq=False, repr=False)
class SVD:
    """A ≈ u @ diag(s) @ vt. It unpacks as `u, s, vt`.

    `u` and `vt` are NumPy arrays, or stored arrays where the result is in a store.
    """

    u: "Array | StoredArray"
    s: Array
    vt: "Array | StoredArray"
    report: Report
    row_labels: Labels | None = None
    column_labels: Labels | None = None
    path: str | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.u, self.s, self.vt))

    def __repr__(self) -> str:
        return (
            f"<ritz SVD of {self.shape[0]:,} x {self.shape[1]:,}, k={self.k}, "
            f"s from {self.s[0]:.6g} to {self.s[-1]:.6g}, {self.report.passes} passes>"
        )

    @property
    def k(self) -> int:
        return len(self.s)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix."""
        return self.u.shape[0], self.vt.shape[1]

    @classmethod
    def open(cls, store: Store) -> Self:
        from ritz.storage.arrays import StoredArray

        u, s, vt, residuals = (StoredArray(store, name) for name in ("u", "s", "vt", "residuals"))
        report = Report(residuals=np.asarray(residuals), **store.header["report"])
        row_labels, column_labels = (read_labels(store, name) for name in NAMES)
        return cls(u, np.asarray(s), vt, report, row_labels, column_labels, store.folder.url)

    @classmethod
    def describe(cls, store: Store) -> dict[str, Any]:
        return {"labels": [name for name in NAMES if store.has(name)]} | cls.open(store).summary()

    @classmethod
    def arrays(cls, stored: "Store | SVD") -> dict[str, Any]:
        result = cls.open(stored) if isinstance(stored, Store) else stored
        return {name: getattr(result, name) for name in ("u", "s", "vt", *NAMES)}

    def summary(self) -> dict[str, Any]:
        """The singular values and the report, as plain values."""
        figures = {"k": self.k, "s": self.s.tolist(), "residuals": self.report.residuals.tolist()}
        return figures | self.report.summary()

    def save(self, path: Location, overwrite: bool = False) -> None:
        from ritz.storage.writing import write_array

        step = max(_CHUNK_ENTRIES // self.k, 1)
        with committing(folder_at(path), overwrite) as folder:
            written = write_array(folder, "u", self.u, step)
            written |= write_array(folder, "vt", self.vt, step, axis=1)
            labels = self.row_labels, self.column_labels
            seal_result(folder, written, self.shape, self.s, self.report, labels)


def seal_result(
    folder: Folder,
    factors: Checksums,
    shape: tuple[int, int],
    s: Array,
    report: Report,
    labels: AxisLabels,
) -> None:
    """Complete a store whose `u` and `vt` are written."""
    from ritz.storage.writing import seal, write_array

    checksums = factors | write_labels(folder, labels) | write_array(folder, "s", s)
    checksums |= write_array(folder, "residuals", report.residuals)
    seal(folder, "svd", {"shape": list(shape), "k": len(s), "report": report.summary()}, checksums)
