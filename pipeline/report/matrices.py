"""The exhibits of a matrix."""

from collections.abc import Iterator

import numpy as np

from ritz.pipeline.report.drawing import panels
from ritz.pipeline.report.page import Exhibit
from ritz.storage.matrices.matrix import Matrix

_PARTITIONS = 8


def exhibits(matrix: Matrix) -> Iterator[Exhibit]:
    count = len(matrix.table)
    chosen = np.unique(np.linspace(0, count - 1, _PARTITIONS).astype(int))
    lengths, magnitudes = [], []
    for block in map(matrix.row_block, chosen):
        lengths.append(np.diff(block.indptr))
        magnitudes.append(np.log10(np.abs(block.data[block.data != 0][:100_000]), dtype=float))
    figure, (left, right) = panels(2)
    for axes, values, title, unit in (
        (left, lengths, "Entries in a row", "rows"),
        (right, magnitudes, "log₁₀ of the magnitudes", "entries"),
    ):
        counts, edges = np.histogram(np.concatenate(values), 50)
        axes.stairs(counts, edges, fill=True)
        axes.set(title=title, ylabel=unit)
    caption = f"From {len(chosen)} of the {count:,} partitions." * (len(chosen) < count)
    yield Exhibit("entries", caption, figure)
