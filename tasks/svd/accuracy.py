"""The accuracy contract, and the triplets that are held to it."""

from dataclasses import dataclass, replace

import numpy as np

from ritz.storage.sources import Array
from ritz.tasks.execution.panels import Panel, count_columns

FLOOR = 1e-12
"""No residual needs to be below this share of the largest singular value."""

SMALLEST_TOL = 1e-14


@dataclass(frozen=True)
class Triplets:
    """Singular triplets of an operator, with what was measured of their accuracy."""

    left: list[Panel]
    values: Array
    right: list[Panel]
    residuals: Array
    orthogonality: float
    """A bound on the entries of UᵀU − I and VᵀV − I."""
    removed: float = 0.0
    """The norm of what centring took off. The uncentred σ₁ is no smaller, and sets the floor."""

    def shortfall(self, tol: float) -> float:
        """The worst error as a multiple of what `tol` allows. Up to 1 meets the contract."""
        worst = np.maximum(self.worst_residual(tol), self.orthogonality) / tol
        return float(np.nan_to_num(worst, nan=np.inf))

    def worst_residual(self, tol: float) -> float:
        """As a share of its σ, or of the σ below which the floor takes over from `tol`."""
        floor = max(FLOOR * max(self.values[0], self.removed), 1e-300)
        return float((self.residuals / np.maximum(self.values, floor / tol)).max())

    def leading(self, k: int) -> "Triplets":
        """The first k. The panels are taken over, not copied."""
        left, right = (first_columns(panels, k) for panels in (self.left, self.right))
        values, residuals = self.values[:k], self.residuals[:k]
        return replace(self, left=left, values=values, right=right, residuals=residuals)


def first_columns(panels: list[Panel], count: int) -> list[Panel]:
    kept = panels[: -(-count // panels[0].width)]
    kept[-1].columns = count - count_columns(kept[:-1])
    return kept
