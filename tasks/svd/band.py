"""A Krylov basis that grows by many panels in a pass, for methods that count their passes."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ritz.storage.sources import Array
from ritz.tasks.execution.panels import Panel, count_columns, tiles
from ritz.tasks.svd.lanczos import slack_for
from ritz.tasks.svd.operator import MatrixOperator
from ritz.tasks.svd.orthogonal import Extension, Noise, extend
from ritz.tasks.svd.plan import Plan
from ritz.tasks.svd.space import Space


class Watch(Protocol):
    def __call__(self, residual: float | None, /) -> None:
        """Hears of each pass, and of the worst residual as a share of its σ where that is known."""


@dataclass(frozen=True)
class Search:
    """What an iteration for the `k` leading eigenpairs of AᵀA works with."""

    operator: MatrixOperator
    space: Space
    plan: Plan
    k: int
    tol: float
    noise: Noise
    watch: Watch

    def random(self, count: int) -> list[Panel]:
        draw = self.noise.within(self.space)
        return [draw(stop - start) for start, stop in tiles(0, count, self.space.width)]

    def extend(self, basis: list[Panel], block: Panel) -> Extension:
        noise, slack = self.noise.within(self.space), slack_for(self.space, self.tol) / 4
        return extend(self.space, basis, block, len(basis), noise, slack, twice=True)


class RitzPairs(NamedTuple):
    values: Array
    vectors: Array
    """In the coordinates of the basis."""
    residuals: Array
    """A column for each pair, in the coordinates of the frontier."""

    def worst(self, k: int) -> float:
        """The largest of the first k residuals, as a share of its value."""
        floor = max(self.values[0] * 1e-16, 1e-300)
        norms = np.linalg.norm(self.residuals[:, :k], axis=0)
        return float((norms / np.maximum(self.values[:k], floor)).max())


class Band:
    """With Q the `basis` and F the `frontier`, [Q F] is orthonormal and AᵀA·Q = [Q F]·`relation`.

    Every residual lies in the frontier. A pass moves some of it to the basis, and refills it.
    """

    def __init__(self, search: Search, start: list[Panel]) -> None:
        """`start` spans the first frontier. The list is emptied, to free each panel in turn."""
        self.search = search
        self.basis: list[Panel] = []
        self.frontier: list[Panel] = []
        while start:
            self._admit(start.pop(0))
        self.relation = np.zeros((count_columns(self.frontier), 0))

    @property
    def size(self) -> int:
        return int(self.relation.shape[1])

    def grow(self, panels: int | None = None, last: bool = False) -> RitzPairs:
        """Multiply the first `panels` of the frontier, or all; in one pass, if memory allows.

        The `last` step spares the work of refilling the frontier, and so gives no residuals.
        """
        block = self.frontier[:panels]
        self.basis, self.frontier = self.basis + block, self.frontier[len(block) :]
        for start, stop in tiles(0, len(block), self.search.operator.most_panels):
            products = self.search.operator.grams(block[start:stop])
            while products:
                columns = (self._project if last else self._admit)(products.pop(0))
                padding = (0, len(columns) - len(self.relation)), (0, 0)
                self.relation = np.hstack([np.pad(self.relation, padding), columns])
        values, vectors = np.linalg.eigh(self.relation[: self.size], "U")
        values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1]
        return RitzPairs(values, vectors, self.relation[self.size :] @ vectors)

    def turn_frontier(self, rotation: Array) -> None:
        self.frontier = self.search.space.mix(self.frontier, rotation)
        self.relation[self.size :] = rotation.T @ self.relation[self.size :]

    def restart(self, pairs: RitzPairs, keep: int) -> None:
        """Cut the basis down to the leading Ritz vectors."""
        self.basis = self.search.space.mix(self.basis, pairs.vectors[:, :keep])
        self.relation = np.vstack([np.diag(pairs.values[:keep]), pairs.residuals[:, :keep]])

    def leading(self, pairs: RitzPairs, k: int) -> tuple[list[Panel], Array]:
        return self.search.space.mix(self.basis, pairs.vectors[:, :k]), pairs.values[:k]

    def _project(self, block: Panel) -> Array:
        return self.search.space.measure(block, self.basis)[: -block.columns]

    def _admit(self, block: Panel) -> Array:
        """Add what is new in `block` to the frontier, and return its coordinates."""
        panel, overlap, remainder = self.search.extend(self.basis + self.frontier, block)
        self.frontier += [panel] if panel else []
        return np.vstack([overlap, remainder])
