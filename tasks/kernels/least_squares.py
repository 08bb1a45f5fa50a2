"""One regularized least-squares problem for each row of ratings: the core of Gibbs and ALS.

Matrices here lie in blocks of 16 columns, as [block, row, 16], which is what `eight_sums` reads.
Only the upper triangle of a Gram matrix is formed.
"""

import math

import numpy as np

from ritz.storage.jit import kernel
from ritz.storage.sources import Array
from ritz.tasks.kernels.elementwise import add_product, lane_sum, scaled
from ritz.tasks.kernels.vectors import add_scaled, eight_sums, load, prefetch, store, zeros

BLOCK = 16
LANES = (np.float32(0),) * BLOCK

TILE = 64
SHORT_ROW = 32


@kernel
def solve_rows(
    rows: tuple[Array, Array, Array],
    other: Array,
    prior: tuple[Array, Array],
    shape: tuple[int, int, int],
    scaling: tuple[float, float, float],
    means: Array,
    draws: Array,
    work: tuple[Array, Array, Array],
) -> None:
    """For each row solve (P + Σ w·v·vᵀ)·x = p + Σ w·y·v, over the vectors v of its columns.

    prior: P is this matrix, in blocks, plus each row's number on the first k of the diagonal.
    shape: k; how many columns are in use; and which of them stays 1, or -1.
    scaling: y = (value - [0])·[1] and w = 1. If [2] is not 0, the values are counts instead:
        w = [2]·log(1 + count), and the last sum is Σ (1 + w)·v.
    means: p on entry, and x on return.
    draws: if it has rows, N(0, s²) numbers that become draws from N(x, s²·(P + Σ w·v·vᵀ)⁻¹).
    work: room for a Gram matrix, a tile of vectors and three rows, each aligned.
    """
    starts, columns, values = rows
    base, ridges = prior
    (k, size, fixed), (offset, factor, confidence) = shape, scaling
    gram, tile, spare = work
    width = other.shape[1]
    blocks = width // BLOCK
    for row in range(len(starts) - 1):
        for at in range(0, width * width, BLOCK):
            store(gram, at, load(base, at, LANES))
        for column in range(k):
            gram[column >> 4, column, column & 15] += ridges[row]
        for column in range(width):
            spare[0, column] = means[row, column]

        for first in range(starts[row], starts[row + 1], TILE):
            count = starts[row + 1] - first if starts[row + 1] - first < TILE else TILE
            for slot in range(count):
                entry = np.uint64(first + slot)
                source = np.uint64(np.uint32(columns[entry]))
                if confidence:
                    weight = np.float32(confidence) * math.log(np.float32(1) + values[entry])
                    root, target = (
                        np.float32(math.sqrt(weight)),
                        np.float32(1) + weight if weight else weight,
                    )
                else:
                    target = (values[entry] - np.float32(offset)) * np.float32(factor)
                    root, target = np.float32(1), target - other[source, np.uint64(fixed)]
                spare[1, np.uint64(slot)], spare[2, np.uint64(slot)] = root, target
            for block in range(blocks):
                total = load(spare, block * BLOCK, LANES)
                for slot in range(count):
                    entry = np.uint64(first + slot)
                    vector = load(other, columns[entry] * width + block * BLOCK, LANES)
                    if first + slot + TILE < len(columns):
                        later = columns[entry + np.uint64(TILE)]
                        prefetch(other, later * width + block * BLOCK, LANES)
                    total = add_scaled(total, spare[2, np.uint64(slot)], vector)
                    vector = scaled(spare[1, np.uint64(slot)], vector)
                    store(tile, (block * TILE + slot) * BLOCK, vector)
                store(spare, block * BLOCK, total)
            for top in range(0, size, 8):
                _add_products(gram, top, 1, tile, count)

        if fixed >= 0:
            for column in range(size):
                gram[fixed >> 4, column, fixed & 15] = gram[column >> 4, fixed, column & 15] = 0
            gram[fixed >> 4, fixed, fixed & 15] = spare[0, fixed] = 1
            if len(draws):
                draws[row, fixed] = 0
        _factor(gram, size, spare)
        _substitute(gram, size, spare, means, draws, row)


@kernel
def solve_short_rows(
    rows: tuple[Array, Array, Array],
    longest: int,
    other: Array,
    confidence: float,
    means: Array,
    work: tuple[Array, Array, Array],
) -> None:
    """`solve_rows` for counts and P = I, on the rows of at most `longest` ≤ `SHORT_ROW` counts.

    With the rows √w·v in U, x = Uᵀ·b where (I + U·Uᵀ)·b = (1 + w)/√w. `means` starts at zero.
    work: room for that matrix, for three rows, and for b and √w.
    """
    starts, columns, values = rows
    whole, spare, small = work
    width = other.shape[1]
    for row in range(len(starts) - 1):
        first, count = starts[row], starts[row + 1] - starts[row]
        if not 0 < count <= longest:
            continue
        gram = whole[: (count + BLOCK - 1) >> 4]
        for block in range(len(gram)):
            store(small, block * BLOCK, zeros(LANES))
            store(spare, block * BLOCK, zeros(LANES))
            for line in range((count + 7) & -8):
                store(gram, (block * SHORT_ROW + line) * BLOCK, zeros(LANES))
        for one in range(count):
            weight = np.float32(confidence) * math.log(np.float32(1) + values[first + one])
            small[1, one] = root = np.float32(math.sqrt(weight))
            spare[0, one] = (np.float32(1) + weight) / root if weight else weight
            for earlier in range(one + 1):
                terms = zeros(LANES)
                for at in range(0, width, BLOCK):
                    vector = load(other, columns[first + one] * width + at, LANES)
                    met = load(other, columns[first + earlier] * width + at, LANES)
                    terms = add_product(terms, vector, met)
                gram[one >> 4, earlier, one & 15] = lane_sum(terms) * root * small[1, earlier]
            gram[one >> 4, one, one & 15] += 1
        _factor(gram, count, spare)
        _substitute(gram, count, spare, small, small[:0], 0)
        for at in range(0, width, BLOCK):
            total = zeros(LANES)
            for one in range(count):
                vector = load(other, columns[first + one] * width + at, LANES)
                total = add_scaled(total, small[0, one] * small[1, one], vector)
            store(means, row * width + at, total)


@kernel
def _add_products(gram: Array, top: int, sign: int, source: Array, count: int) -> None:
    """Eight rows of gram += sign · sourceᵀ·source, over the first `count` rows of `source`."""
    origin, stride = np.int64(source.ctypes.data), source.shape[1] * BLOCK * 4
    scalars = origin + (top >> 4) * stride + (top & 15) * 4
    for block in range(top >> 4, len(gram)):
        sums = eight_sums(scalars, 1, BLOCK, origin + block * stride, count, origin, LANES)
        for line in range(8):
            at = (block * gram.shape[1] + top + line) * BLOCK
            store(gram, at, add_scaled(load(gram, at, LANES), sign, sums[line]))


@kernel
def _factor(gram: Array, size: int, spare: Array) -> None:
    """Overwrite gram with U, where UᵀU = gram. spare[1] = U⁻ᵀ·spare[0]; spare[2] = 1/diag(U)."""
    width = gram.shape[1]
    for top in range(0, size, 8):
        _add_products(gram, top, -1, gram, top)
        bottom = top + 8 if top + 8 < size else size
        for line in range(top, bottom):
            home, lane = np.uint64(line >> 4), np.uint64(line & 15)
            pivot = gram[home, np.uint64(line), lane]
            # Rounding can take a pivot below zero. Its column then stays at zero.
            inverse = np.float32(1) / math.sqrt(pivot) if pivot > 0 else np.float32(0)
            solved = spare[0, np.uint64(line)] * inverse
            spare[1, np.uint64(line)], spare[2, np.uint64(line)] = solved, inverse
            for block in range(line >> 4, len(gram)):
                at = (block * width + line) * BLOCK
                vector = scaled(inverse, load(gram, at, LANES))
                store(gram, at, vector)
                rest = add_scaled(load(spare, block * BLOCK, LANES), -solved, vector)
                store(spare, block * BLOCK, rest)
                for below in range(line + 1, bottom):
                    at = (block * width + below) * BLOCK
                    scale = -gram[home, np.uint64(line), np.uint64(below & 15)]
                    store(gram, at, add_scaled(load(gram, at, LANES), scale, vector))


@kernel
def _substitute(gram: Array, size: int, spare: Array, means: Array, draws: Array, row: int) -> None:
    """means[row] = U⁻¹·spare[1], and draws[row] = U⁻¹·(spare[1] + draws[row])."""
    width, drawing = gram.shape[1], len(draws) > 0
    for block in range((size - 1) >> 4, -1, -1):
        first = block * BLOCK
        last = first + BLOCK if first + BLOCK < size else size
        for line in range(first, last):  # The later blocks are solved, so they go by vectors.
            at, mean_terms, draw_terms = np.uint64(line), zeros(LANES), zeros(LANES)
            for later in range(block + 1, len(gram)):
                entries = load(gram, (later * width + line) * BLOCK, LANES)
                place = row * width + later * BLOCK
                mean_terms = add_product(mean_terms, entries, load(means, place, LANES))
                if drawing:
                    draw_terms = add_product(draw_terms, entries, load(draws, place, LANES))
            if drawing:
                spare[0, at] = spare[1, at] + draws[row, at] - lane_sum(draw_terms)
            spare[1, at] -= lane_sum(mean_terms)
        for line in range(last - 1, first - 1, -1):
            home, lane, at = np.uint64(block), np.uint64(line & 15), np.uint64(line)
            mean, draw = spare[1, at] * spare[2, at], spare[0, at] * spare[2, at]
            means[row, at] = mean
            if drawing:
                draws[row, at] = draw
            for above in range(np.uint64(first), at):
                entry = gram[home, above, lane]
                spare[0, above] -= entry * draw
                spare[1, above] -= entry * mean
