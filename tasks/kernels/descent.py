"""Stochastic gradient descent over one block of ratings."""

import numpy as np

from ritz.storage.jit import kernel
from ritz.storage.sources import Array
from ritz.tasks.kernels.elementwise import add_product, lane_sum, scaled
from ritz.tasks.kernels.vectors import Lanes, load, store, zeros

KNOTS = 5
"""A response is x plus a line through these many heights, at x = -2, -1, 0, 1 and 2."""

_STREAMS = 4
"""A user's steps must wait for each other, so this many stretches of the entries take turns."""


@kernel
def descend(
    entries: Array,
    targets: Array,
    vectors: tuple[Array, Array],
    rates: tuple[Array, Array],
    columns: Array,
    knots: int,
    lanes: Lanes,
) -> float:
    """Step once for each entry, and return the sum of the squared errors before the steps.

    entries: (user, item, bits of the target). `targets` is the same memory, as float32.
    rates: for each user and each item, its step, and its step times its penalty.
    columns: for users and then items, a row that is 1 where training moves a column; then a row
        of each column's share of the penalty. With no rows, this only measures.
    knots: the column where each user's response begins, or 0.
    """
    (users, items), (user_rates, item_rates) = vectors, rates
    width, squares, length = users.shape[1], 0.0, -(-len(entries) // _STREAMS)
    for turn in range(length * _STREAMS):
        at = np.uint64(turn % _STREAMS * length + turn // _STREAMS)
        if at >= np.uint64(len(entries)):
            continue
        user, item = entries[at, 0], entries[at, 1]
        total = zeros(lanes)
        for column in range(0, width, len(lanes)):
            p, q = (
                load(users, user * width + column, lanes),
                load(items, item * width + column, lanes),
            )
            total = add_product(total, p, q)
        estimate = lane_sum(total)
        error = pull = targets[at, 2] - estimate
        knot, share = 0, np.float32(0)
        if knots:
            place = estimate + np.float32(2) if estimate > -2 else np.float32(0)
            place = place if place < KNOTS - 1 else np.float32(KNOTS - 1.0001)
            knot, share = knots + int(place), place - np.float32(int(place))
            rise = users[user, knot + 1] - users[user, knot]
            error -= users[user, knot] + share * rise
            pull = error * (np.float32(1) + rise if abs(estimate) < 2 else np.float32(1))
        squares += error * error
        if not len(columns):
            continue

        user_pull, user_decay = user_rates[user, 0] * pull, -user_rates[user, 1]
        item_pull, item_decay = item_rates[item, 0] * pull, -item_rates[item, 1]
        for column in range(0, width, len(lanes)):
            own, other = user * width + column, item * width + column
            p, q = load(users, own, lanes), load(items, other, lanes)
            penalties = load(columns, 2 * width + column, lanes)
            move = add_product(scaled(user_pull, q), scaled(user_decay, p), penalties)
            store(users, own, add_product(p, load(columns, column, lanes), move))
            move = add_product(scaled(item_pull, p), scaled(item_decay, q), penalties)
            store(items, other, add_product(q, load(columns, width + column, lanes), move))
        if knots:
            for column, weight in ((knot, np.float32(1) - share), (knot + 1, share)):
                slope = user_rates[user, 0] * error - user_rates[user, 1] * users[user, column]
                users[user, column] += np.float32(0.1) * weight * slope
    return squares


@kernel
def into_blocks(
    starts: Array, columns: Array, bits: Array, bands: int, held_out: int, seed: int, entries: Array
) -> Array:
    """Sort rows into `entries` by band of items, and return where each band starts.

    Item i is number i // bands of band i % bands. About `held_out` in 65,536 of the ratings go to
    further bands, for validation. A user's ratings stay together but are shuffled.
    """
    edges = np.empty(2 * bands + 2, np.int64)
    for band in range(len(edges)):
        edges[band] = 0
    mask, shift = bands - 1, 0
    while 1 << shift < bands:
        shift += 1
    for at in range(len(columns)):
        edges[2 + (columns[at] & mask) + bands * (_hash(at + seed) & 65535 < held_out)] += 1
    for band in range(2, len(edges)):
        edges[band] += edges[band - 1]
    firsts = np.empty(len(edges), np.int64)
    for row in range(len(starts) - 1):
        for band in range(len(edges)):
            firsts[band] = edges[band]
        for at in range(starts[row], starts[row + 1]):
            random = _hash(at + seed)
            band = 1 + (columns[at] & mask) + bands * (random & 65535 < held_out)
            last = edges[band]
            edges[band] = last + 1
            place = firsts[band] + ((random >> 16) * (last + 1 - firsts[band]) >> 16)
            entries[last, 0], entries[last, 1], entries[last, 2] = (
                row,
                entries[place, 1],
                entries[place, 2],
            )
            entries[place, 1], entries[place, 2] = columns[at] >> shift, bits[at]
    return edges[:-1]


@kernel
def _hash(number: int) -> int:
    """32 mixed bits."""
    for _ in range(2):
        number = (number ^ number >> 16) * 0x45D9F3B & 0xFFFFFFFF
    return number ^ number >> 16
