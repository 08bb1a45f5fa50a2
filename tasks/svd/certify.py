"""From eigenvectors of AᵀA to singular triplets, with residuals measured in float64.

The iteration's own estimates assume exact arithmetic. Only a fresh product with the matrix, in
higher precision, shows what rounding has done.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ritz.storage.sources import Array
from ritz.tasks.execution.panels import Panel, count_columns, tiles
from ritz.tasks.svd.accuracy import Triplets
from ritz.tasks.svd.operator import Operator
from ritz.tasks.svd.orthogonal import Noise, orthonormalize
from ritz.tasks.svd.space import Space

_DOUBLE = np.dtype(np.float64)


@dataclass(frozen=True)
class Certifier:
    operator: Operator
    space: Space
    group: int
    """How many panels fit in one pass."""

    def certify(
        self, right: list[Panel], squares: Array, tol: float, noise: Noise
    ) -> Triplets | None:
        """The triplets of these eigenpairs of AᵀA; None if that takes more precision."""
        dtype = self.space.dtype
        # Dividing by σ magnifies the rounding in AᵀA by the square of σ₁/σ.
        divisible = np.finfo(dtype).eps * squares[0] * 20 < tol * squares[-1]
        if squares[-1] > 0 and (dtype != _DOUBLE or divisible):
            return self.by_division(right, np.sqrt(squares))
        return self.by_factoring(right, noise) if dtype == _DOUBLE else None

    def by_division(self, right: list[Panel], values: Array) -> Triplets:
        """Take u = A·v/σ, which leaves ‖Av − σu‖ at rounding. Good while σ is well above that."""
        left: list[Panel] = []
        found: list[Array] = []
        for vs, sigmas in self._groups(right, values):
            us, images = self.operator.round_trip(vs, [1 / sigma for sigma in sigmas])
            left += us
            found += map(self._residuals, images, vs, sigmas)
            del images
        squares, along = np.hstack(found)
        # Half of the residual along v is the error in σ: mending it gives the Rayleigh quotient.
        mended = np.minimum.accumulate(values + along / 2)
        change, values = mended - values, mended
        measured = np.sqrt(np.maximum(squares - 2 * change * along + change**2, change**2))
        # Rounding U to its own precision moves Aᵀu by no more than this.
        measured += np.finfo(self.space.dtype).eps / 4 * values[0]
        # For σᵢ ≥ σⱼ, |uᵢᵀuⱼ − δᵢⱼ| is at most |vᵢᵀvⱼ − δᵢⱼ| + residualⱼ/σᵢ.
        orthogonality = _departure(self.space, right) + (np.sqrt(squares) / values).max()
        return Triplets(left, values, right, measured, orthogonality)

    def by_factoring(self, right: list[Panel], noise: Noise) -> Triplets:
        """Take the SVD of A·V through its QR factors. Any σ will do, even zero."""
        short = self.space
        long = replace(short, rows=self.operator.shape[0], sharded=bool(short.team.workers))
        right, _ = orthonormalize(short, right, noise.within(short))
        groups = tiles(0, len(right), self.group)
        images = [y for a, b in groups for y in self.operator.forward(right[a:b])]
        left, factor = orthonormalize(long, images, noise.within(long))
        left_turn, values, right_turn = np.linalg.svd(factor)
        left, right = long.mix(left, left_turn), short.mix(right, right_turn.T)
        found: list[Array] = []
        for (a, b), (vs, sigmas) in zip(groups, self._groups(right, values), strict=True):
            found += map(self._residuals, self.operator.backward(left[a:b]), vs, sigmas)
        orthogonality = max(_departure(short, right), _departure(long, left))
        return Triplets(left, values, right, np.sqrt(np.hstack(found)[0]), orthogonality)

    def _groups(
        self, right: list[Panel], values: Array
    ) -> Iterator[tuple[list[Panel], list[Array]]]:
        sigmas = [values[a:b] for a, b in tiles(0, len(values), self.space.width)]
        return ((right[a:b], sigmas[a:b]) for a, b in tiles(0, len(right), self.group))

    def _residuals(self, image: Panel, v: Panel, sigma: Array) -> Array:
        """rᵀr and vᵀr for each column, where r = Aᵀu − σv and `image` is Aᵀu."""
        weights = np.vstack([np.eye(len(sigma)), -np.diag(sigma)])
        _, products = replace(self.space, dtype=_DOUBLE).mix_and_measure([image, v], weights, [v])
        return np.array([products[len(sigma) :].diagonal(), products.diagonal()])


def _departure(space: Space, panels: list[Panel]) -> float:
    """The largest entry of QᵀQ − I."""
    worst = []
    for at, panel in enumerate(panels):
        known = count_columns(panels[:at])
        identity = np.eye(known + panel.columns, panel.columns, -known)
        worst.append(np.abs(space.measure(panel, panels[:at]) - identity).max())
    return float(np.max(worst))
