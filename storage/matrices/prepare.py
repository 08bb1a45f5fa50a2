"""What ingest can do to rows on their way into a store: normalize, log1p, and select columns."""

import numbers
import os
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ritz.storage.errors import InputError
from ritz.storage.labels import Labels, as_labels
from ritz.storage.matrices.checks import check_finite
from ritz.storage.matrices.partition import Partition
from ritz.storage.sources import Array


@dataclass(frozen=True)
class Preparation:
    """The steps go in this order, so a row's total counts the columns that are then dropped."""

    total: float | None
    log1p: bool
    chosen: Array | None
    """The columns to keep, in their new order."""
    width: int | None
    """The width that a mask of columns was made for."""

    @classmethod
    def of(
        cls, total: Any, log1p: bool, columns: Any, labels: Labels | None, masks: dict[str, Any]
    ) -> Self | None:
        """None if there is nothing to do."""
        if total is None and not log1p and columns is None:
            return None
        is_number = isinstance(total, numbers.Real) and not isinstance(total, bool)
        if total is not None and not (is_number and 0 < total < np.inf):
            raise InputError(f"normalize is the sum to give each row, like 1e4; not {total!r}")
        if columns is None:
            return cls(total, log1p, None, None)
        if isinstance(columns, str) and columns in masks:
            columns = masks[columns]
        elif isinstance(columns, str) and not os.path.exists(os.path.expanduser(columns)):
            known = f", nor one of the source's masks ({', '.join(masks)})" if masks else ""
            raise InputError(f"columns={columns!r} is not a file of column labels{known}")
        given = np.asarray(as_labels(columns, "columns")[:])
        width = len(given) if given.dtype.kind == "b" else None
        return cls(total, log1p, _positions(given, labels), width)

    def kept(self, columns: int, labels: Labels | None) -> tuple[int, Labels | None]:
        """The width and the column labels that are left."""
        if self.chosen is None:
            return columns, labels
        if self.width not in (None, columns):
            raise InputError(f"the mask has {self.width:,} entries for {columns:,} columns")
        if self.chosen.max() >= columns:
            raise InputError(f"there is no column {self.chosen.max()} among {columns:,}, from 0")
        return len(self.chosen), None if labels is None else labels[:][self.chosen]

    def apply(self, partition: Partition) -> Partition:
        entries = partition.entries()
        check_finite(entries, "is repeated, and sums to")
        values = partition.values
        if (self.total or self.log1p) and values.min(initial=0) < 0:
            at = int(values.argmin())
            raise InputError(
                f"the value at row {entries.rows[at]}, column {entries.columns[at]} is negative; "
                "`normalize` and `log1p` are for counts, so choose the layer that has them"
            )
        if self.total:
            rows = entries.rows - np.uint32(partition.start)
            sums = np.bincount(rows, values)
            values = (values / np.where(sums, sums, 1)[rows] * self.total).astype(values.dtype)
        partition = partition._replace(values=np.log1p(values) if self.log1p else values)
        return partition if self.chosen is None else _selected(partition, self.chosen)


def _positions(given: Array, labels: Labels | None) -> Array:
    if given.dtype.kind == "b":
        given = np.flatnonzero(given)
    if not len(given):
        raise InputError("`columns` selects no column")
    if given.dtype.kind == "T" and labels is not None:
        names = np.asarray(labels[:]).astype(given.dtype)
        if unknown := sorted(set(given.tolist()) - set(names.tolist())):
            raise InputError(f"no column has the label {unknown[0]!r} ({len(unknown):,} unknown)")
        rank = {name: at for at, name in enumerate(given.tolist())}
        places = np.array([rank.get(name, -1) for name in names.tolist()])
        return np.argsort(places, kind="stable")[(places < 0).sum() :]  # A label may repeat.
    if given.dtype.kind == "T" and np.strings.isdecimal(given).all():
        given = given.astype(np.int64)
    if given.dtype.kind not in "iu" or given.min() < 0 or len(np.unique(given)) < len(given):
        raise InputError(
            "`columns` takes a boolean mask, distinct positions from 0, or labels where the "
            "source has column labels"
        )
    return given


def _selected(partition: Partition, chosen: Array) -> Partition:
    """Whole runs are dropped, so the layout stays as it is."""
    start, stop, strips, runs, rows, values = partition
    order = np.argsort(chosen)
    place = order[chosen.searchsorted(runs[:-1, 0], sorter=order).clip(max=len(chosen) - 1)]
    kept, lengths = chosen[place] == runs[:-1, 0], np.diff(runs[:, 1])
    new_runs = np.column_stack([np.append(place[kept], 0), np.append(0, lengths[kept].cumsum())])
    new_strips = np.column_stack([strips[:, 0], np.append(0, kept.cumsum())[strips[:, 1]]])
    entries = kept.repeat(lengths)
    tables = new_strips.astype(np.uint32), new_runs.astype(np.uint32)
    return Partition(start, stop, *tables, rows[entries], values[entries])
