"""An SVD, the evidence for it, and its store."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ritz.pipeline.projection import project, reconstruct
from ritz.storage.commit import committing
from ritz.storage.display import notebook_view
from ritz.storage.folders import Folder, Location, folder_at
from ritz.storage.labels import NAMES, AxisLabels, Labels, read_labels, write_labels
from ritz.storage.sources import Array
from ritz.storage.store import Checksums, Store

if TYPE_CHECKING:
    from ritz.storage.arrays import StoredArray

_CHUNK_ENTRIES = 2**20
_SMALL = ("s", "shares", "mean", "scale")


@dataclass(frozen=True, eq=False)
class Report:
    """How a result was computed, and how good it was measured to be."""

    converged: bool
    """Whether it meets the accuracy contract at `tol`."""
    residuals: Array = field(repr=False)
    """For each triplet, the larger of ‖Av − σu‖ and ‖Aᵀu − σv‖."""
    history: dict[int, float] = field(repr=False)
    """By pass, where it is known: the worst residual as a share of its σ. The last is measured."""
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
        """All but the residuals and the history, as plain values."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.repr}


@dataclass(frozen=True, eq=False, repr=False)
class SVD:
    """(A − mean) / scale ≈ u @ diag(s) @ vt. It unpacks as `u, s, vt`.

    `u` and `vt` are NumPy arrays, or stored arrays where the result is in a store.
    """

    u: "Array | StoredArray"
    s: Array
    vt: "Array | StoredArray"
    report: Report
    shares: Array
    """Each component's share of the energy: its σ², over the sum of all the squared entries."""
    mean: Array | None = None
    scale: Array | None = None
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

    def _repr_html_(self) -> str:
        summary, shown = self.summary(), ("k", "s", "energy", "converged", "residuals", "passes")
        return notebook_view(
            "ritz SVD", {"shape": self.shape} | {name: summary[name] for name in shown}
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

        found: dict[str, Any] = {
            name: np.asarray(StoredArray(store, name))
            for name in (*_SMALL, "residuals", "history")
            if store.has(name)
        }
        history = {int(passes): residual for passes, residual in found.pop("history").tolist()}
        report = Report(residuals=found.pop("residuals"), history=history, **store.header["report"])
        found |= {name: StoredArray(store, name) for name in ("u", "vt")}
        found |= {name: read_labels(store, name) for name in NAMES}
        return cls(**found, report=report, path=store.folder.url)

    @classmethod
    def describe(cls, store: Store) -> dict[str, Any]:
        return {"labels": [name for name in NAMES if store.has(name)]} | cls.open(store).summary()

    @classmethod
    def arrays(cls, stored: "Store | SVD") -> dict[str, Any]:
        result = cls.open(stored) if isinstance(stored, Store) else stored
        return {name: getattr(result, name) for name in ("u", "vt", *_SMALL, *NAMES)}

    def summary(self) -> dict[str, Any]:
        """The singular values and the report, as plain values."""
        figures = {"k": self.k, "s": self.s.tolist(), "residuals": self.report.residuals.tolist()}
        figures |= {"shares": self.shares.tolist(), "energy": float(self.shares.sum())}
        flags = {"center": self.mean is not None, "scale": self.scale is not None}
        return figures | flags | self.report.summary()

    def transform(self, rows: Any) -> Array:
        """The (n, k) coordinates of any rows: X·V, after the same centring and scaling."""
        # Unit vectors fit float32 at any scale, but coordinates do not.
        vt = self.vt if 1e-25 < self.s[0] < 1e35 else np.asarray(self.vt, np.float64)
        return project(rows, vt, self.mean, self.scale, self.column_labels)

    def inverse_transform(self, coordinates: Any) -> Array:
        """The dense rows that these coordinates stand for, in the matrix's own units."""
        return reconstruct(coordinates, self.vt, self.mean, self.scale)

    def save(self, path: Location, overwrite: bool = False) -> None:
        from ritz.storage.writing import write_array

        step = max(_CHUNK_ENTRIES // self.k, 1)
        with committing(folder_at(path), overwrite) as folder:
            written = write_array(folder, "u", self.u, step)
            written |= write_array(folder, "vt", self.vt, step, axis=1)
            labels = self.row_labels, self.column_labels
            small = {name: getattr(self, name) for name in _SMALL}
            seal_result(folder, written, self.shape, small, self.report, labels)


def seal_result(
    folder: Folder,
    factors: Checksums,
    shape: tuple[int, int],
    small: dict[str, Array | None],
    report: Report,
    labels: AxisLabels,
) -> None:
    """Complete a store whose `u` and `vt` are written."""
    from ritz.storage.writing import seal, write_array

    checksums = factors | write_labels(folder, labels)
    evidence = {"residuals": report.residuals, "history": np.array(list(report.history.items()))}
    for name, array in (small | evidence).items():
        checksums |= {} if array is None else write_array(folder, name, array)
    header = {"shape": list(shape), "k": len(report.residuals), "report": report.summary()}
    seal(folder, "svd", header, checksums)
