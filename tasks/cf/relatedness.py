"""The penalty Σ M[i, j]·‖qᵢ − qⱼ‖², which draws the factors of related items together.

M[i, j] is the squared cosine between two items' genres in their singular space. It cannot be
negative, which keeps the penalty bounded, and it is F·Fᵀ for a narrow F, so it is never formed.
"""

import numpy as np

from ritz.storage.sources import Array

_CONCEPTS = 10


class Relatedness:
    def __init__(self, traits: Array, strength: float) -> None:
        """`strength` is the penalty on an item of average relatedness, counted in ratings."""
        traits = traits[:, :_CONCEPTS]
        units = traits / np.linalg.norm(traits, axis=1, keepdims=True).clip(1e-12)
        first, second = np.triu_indices(units.shape[1])
        self._f = (
            units[:, first] * units[:, second] * np.where(first == second, 1, 2**0.5).astype("f")
        )
        self._degrees = self._f @ self._f.sum(0)
        self._weight = strength / max(float(self._degrees.mean()), 1e-12)

    def springs(self, factors: Array) -> tuple[Array, Array]:
        """M·factors and M's row sums, weighted: a pull on each item, and its stiffness."""
        return self._f @ (self._f.T @ factors * self._weight), self._degrees * self._weight

    def relax(self, factors: Array, inertia: Array) -> None:
        """A gradient step of 1/`inertia` on the penalty. Being implicit, it never overshoots."""
        pulls, stiffness = self.springs(factors)
        factors += (pulls - stiffness[:, None] * factors) / (inertia + stiffness)[:, None]
