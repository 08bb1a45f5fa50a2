"""The accuracy contract, and the triplets that are held to it."""

from dataclasses import dataclass

import numpy as np

from ritz.storage.sources import Array
from ritz.tasks.panels import Panel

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

    def shortfall(self, tol: float) -> float:
        """The worst error as a multiple of what `tol` allows. Up to 1 meets the contract."""
        allowed = np.maximum(tol * self.values, max(FLOOR * self.values[0], 1e-300))
        worst = np.append(self.residuals / allowed, self.orthogonality / tol).max()
        return float(np.nan_to_num(worst, nan=np.inf))
