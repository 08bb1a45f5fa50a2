"""Relatedness in the space of concepts.

With X ≈ UΣVᵀ, two documents are compared as rows of UΣ and two terms as rows of VΣ. A term and a
document are compared as rows of VΣ^½ and UΣ^½. Unweighted measures use U and V themselves.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ritz.pipeline.arguments import check_choice, check_count, check_flags
from ritz.pipeline.lsa.collection import Collection, by_block
from ritz.storage.errors import InputError
from ritz.storage.sources import Array
from ritz.tasks.ranking import Block, unit_rows

MEASURES = ("cosine", "dot", "euclidean")

_NOISE = 1e-6
"""A vector this much shorter than its peers is rounding error, and points nowhere."""


@dataclass(frozen=True)
class Side:
    """The documents or the terms, in blocks."""

    name: str
    starts: Array
    vectors: Callable[[int], Array]
    power: int
    """The power of Σ in the stored vectors."""

    def rows(self, positions: Array, k: int) -> Array:
        found = np.empty((len(positions), k), np.float32)
        for block, chosen, rows in by_block(self.starts, positions):
            found[chosen] = self.vectors(block)[rows]
        return found


def document_side(collection: Collection) -> Side:
    return Side("documents", collection.starts, collection.document_vectors, 1)


def term_side(collection: Collection) -> Side:
    return Side("terms", collection.terms.block_starts, collection.term_vectors, 0)


@dataclass(frozen=True)
class Comparison:
    """Compares vectors of the kind that `source` stores with those of `target`."""

    collection: Collection
    source: Side
    target: Side
    measure: str
    weighted: bool
    k: int | None
    emphasis: float = 1
    """The power of the singular values, if they are weighted by."""

    def __post_init__(self) -> None:
        check_choice("measure", self.measure, MEASURES)
        check_concepts(self.collection, self.k)
        check_flags(weighted=self.weighted)

    def place(self, vectors: Array) -> Array:
        """Coordinates for source vectors; of length 1 or 0 for cosines."""
        return self._placed(vectors, self._stretch(self.source))

    def aim(self, coordinates: Array) -> Array:
        """What to multiply the target's stored vectors by."""
        aimed: Array = coordinates * self._target_stretch
        return aimed

    def block(self, number: int, unplaced: float = -np.inf) -> Block:
        """A block of the target. Those with no place in the space get the score `unplaced`."""
        vectors = self.target.vectors(number)

        def derive() -> tuple[Array, Array]:
            squares = np.einsum("ij,j->i", np.square(vectors), self._target_stretch**2)
            placed = squares > _NOISE**2 * squares.max()
            if self.measure == "cosine":
                scales = placed / np.sqrt(np.where(placed, squares, 1))
            else:
                scales = placed * np.float32(2 if self.measure == "euclidean" else 1)
            offsets = np.where(placed, -squares * (self.measure == "euclidean"), unplaced)
            return scales.astype(np.float32), offsets.astype(np.float32)

        key = self.target.name, number, self._power, self.measure, self.k, unplaced
        return Block(vectors, *self.collection.cache.get(key, derive))

    def exact(self, coordinates: Array, targets: Array) -> Array:
        """The measure between placed sources and stored target vectors, pair by pair."""
        others = self._placed(targets, self._target_stretch).astype(np.float64)
        if self.measure == "euclidean":
            from scipy.spatial.distance import cdist

            return np.asarray(cdist(coordinates, others))
        products: Array = coordinates @ others.T
        return products

    @property
    def _power(self) -> float:
        return self.weighted * self.emphasis * (1 if self.source.name == self.target.name else 0.5)

    @cached_property
    def _target_stretch(self) -> Array:
        return self._stretch(self.target)

    def _stretch(self, side: Side) -> Array:
        values = self.collection.singular_values
        used = values > _NOISE * values[0]  # Past the rank, singular vectors are arbitrary.
        used[self.k or len(used) :] = False
        stretch: Array = used * np.where(used, values, 1) ** (self._power - side.power)
        return stretch.astype(np.float32)

    def _placed(self, vectors: Array, stretch: Array) -> Array:
        coordinates: Array = vectors * stretch
        return (
            unit_rows(coordinates, _NOISE * stretch.max() / 1000)
            if self.measure == "cosine"
            else coordinates
        )


def check_concepts(collection: Collection, k: int | None) -> None:
    if k is not None:
        check_count("k", k)
        if k > collection.facts.k:
            raise InputError(
                f"k={k} is more than the model's {collection.facts.k} concepts; refit it"
            )
