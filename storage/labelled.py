"""Sources that come with names for their rows and columns."""

from dataclasses import dataclass, field
from typing import Any

from ritz.storage.labels import AxisLabels
from ritz.storage.sources import Ordered, Scattered, Source


@dataclass(frozen=True, kw_only=True)
class Labelled:
    labels: AxisLabels
    masks: dict[str, Any] = field(default_factory=dict)
    """Sets of columns that the source has names for, such as AnnData's `highly_variable`."""


@dataclass(frozen=True)
class _LabelledRows(Labelled, Ordered):
    pass


@dataclass(frozen=True)
class _LabelledEntries(Labelled, Scattered):
    pass


def labelled(source: Source, labels: AxisLabels, masks: dict[str, Any] | None = None) -> Source:
    if isinstance(source, Ordered):
        return _LabelledRows(source.blocks, source.nnz, labels=labels, masks=masks or {})
    return _LabelledEntries(source.shape, source.batches, labels=labels, masks=masks or {})
