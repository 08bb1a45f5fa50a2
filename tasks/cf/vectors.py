"""How a user's and an item's vectors are laid out, and the products of ratings with them.

A user's vector is [k factors, bias, 1] and an item's is [k factors, 1, bias], so that their inner
product is the standardized rating. Zeros fill out the SIMD width. Implicit models have no biases.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ritz.storage.models.ratings import Rows
from ritz.storage.sources import Array
from ritz.tasks.execution.buffers import allocate
from ritz.tasks.kernels import ratings
from ritz.tasks.kernels.least_squares import BLOCK
from ritz.tasks.kernels.vectors import Lanes, lanes_for

USERS, ITEMS = 0, 1
SINGLE = np.dtype(np.float32)
ONES = np.empty(0, SINGLE)
"""In place of the values of rows, this makes each 1."""


@dataclass(frozen=True)
class Layout:
    k: int
    mean: float = 0.0
    scale: float = 1.0
    biased: bool = True
    knots: int = 0
    """Columns after the biases that hold each user's response. Items have zeros there."""

    @property
    def size(self) -> int:
        return self.k + 2 * self.biased

    @property
    def width(self) -> int:
        return -(-(self.size + self.knots) // BLOCK) * BLOCK

    def bias(self, side: int) -> int:
        return self.k + side

    def one(self, side: int) -> int:
        return self.k + 1 - side if self.biased else -1

    def free(self, side: int) -> Array:
        """The columns that training sets."""
        return np.append(np.arange(self.k), [self.bias(side)] * self.biased).astype(np.intp)

    def blank(self, side: int, height: int) -> Array:
        vectors = zeros(height, self.width)
        if self.biased:
            vectors[:, self.one(side)] = 1
        return vectors

    def random(self, side: int, height: int, spread: float, seed: int) -> Array:
        vectors, generator = self.blank(side, height), np.random.default_rng([seed, side])
        for first in range(0, height, 2**14):  # All at once would take the memory twice.
            factors = vectors[first : first + 2**14, : self.k]
            factors[:] = (generator.random(factors.shape, SINGLE) - 0.5) * (spread * 12**0.5)
        return vectors

    def standardized(self, values: Array) -> Array:
        standardized: Array = (values - np.float32(self.mean)) * np.float32(1 / self.scale)
        return standardized

    def residuals(self, rows: Rows, own: Array, other: Array) -> Array:
        residuals: Array = self.standardized(rows.values) - estimates(rows, own, other)
        return residuals


def zeros(*shape: int) -> Array:
    """On a cache line, so that no vector straddles two."""
    array = allocate(shape, SINGLE)
    array.fill(0)
    return array


def aligned(values: Any, width: int | None = None) -> Array:
    array = zeros(len(values), width or values.shape[1])
    array[:, : values.shape[1]] = values
    return array


def lanes_of(vectors: Array) -> Lanes:
    """A power of two, since LLVM makes slow code for vectors of other lengths."""
    return lanes_for(math.gcd(vectors.shape[1], 64), SINGLE)


def estimates(rows: Rows, own: Array, other: Array) -> Array:
    return ratings.estimate(rows.starts, rows.columns, own, other, lanes_of(other))


def pair_estimates(users: Array, rows: Array, items: Array, columns: Array) -> Array:
    """users[rows[j]] · items[columns[j]], for int32 numbers. A column of -1 is the last."""
    return ratings.estimate_pairs(users, rows, items, columns, lanes_of(items))


def sum_of_squares(residuals: Array) -> float:
    return float(residuals @ residuals)


def product(rows: Rows, values: Array, x: Array) -> Array:
    return ratings.multiply(rows.starts, rows.columns, values, x, lanes_of(x))


def transposed_product(rows: Rows, values: Array, y: Array, columns: int) -> Array:
    z = zeros(columns, y.shape[1])
    ratings.add_transposed(rows.starts, rows.columns, values, y, z, lanes_of(y))
    return z
