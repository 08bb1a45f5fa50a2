"""Extending an orthonormal basis by a block, whatever the block's rank."""

from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsyev

from ritz.storage.errors import ConvergenceError
from ritz.storage.sources import Array
from ritz.tasks.execution.panels import Panel, count_columns
from ritz.tasks.svd.space import Space

_SAFE_GROWTH = 4.0
"""A sweep that magnifies rounding errors by no more than this needs no second one."""

_MOST_SWEEPS = 12


class Extension(NamedTuple):
    """block = basis @ overlap + panel @ remainder, with `panel` orthonormal and new."""

    panel: Panel | None
    """None when the basis already fills the space."""
    overlap: Array
    remainder: Array


def extend(
    space: Space,
    basis: list[Panel],
    block: Panel,
    recent: int,
    noise: Callable[[int], Panel],
    slack: float = 0,
    twice: bool = False,
) -> Extension:
    """Orthonormalize `block` against `basis`.

    Most of the block should lie along the last `recent` panels of the basis. Taking those out
    first lets one sweep over the whole basis do, where Gram-Schmidt usually needs two.
    Directions that the block lacks are drawn from `noise`, so the panel always has full rank.
    Overlaps up to `slack` may be left in. Where all the panels are recent, `twice` still takes
    them out first: over many blocks, single sweeps would compound each other's errors.
    """
    columns, known = block.columns, count_columns(basis)
    room = space.rows - known
    near = basis[len(basis) - recent :] if room >= columns else basis
    if block.terms > 1:  # Add them up once, since the block is read again.
        block, products = space.mix_and_measure([block], np.eye(columns), near)
    else:
        products = space.measure(block, near)
    if room < columns:
        if not room:
            return Extension(None, products[:known], np.zeros((0, columns)))
        rest = extend(space, basis, noise(room), len(basis), noise).panel
        assert rest is not None
        return Extension(rest, products[:known], space.measure(block, [rest])[:room])

    eps = float(np.finfo(space.dtype).eps)
    negligible = eps**2 * products[-columns:].diagonal().max()
    overlap, remainder = np.zeros((known, columns)), np.eye(columns)
    if len(near) < len(basis) or (twice and basis):
        local = products[:-columns]
        overlap[known - len(local) :] = local
        block, products = space.mix_and_measure(
            [*near, block], np.vstack([-local, remainder]), basis
        )

    collapsed = np.inf  # The square below which a column may be given up.
    for _ in range(_MOST_SWEEPS):
        along, gram = products[:known], products[known:]
        squares = gram.diagonal()
        dead = (squares * (remainder * remainder).sum(axis=1) <= negligible) & (squares < collapsed)
        collapsed = 0 if dead.any() else 1 / _SAFE_GROWTH**2
        # Where rows are empty, rounding cannot leave the basis's span, and each sweep adds more.
        negligible *= 4
        if not collapsed:
            remainder[dead] = 0
            refill = np.vstack([np.diag(~dead), np.diag(dead)]).astype(float)
            block, products = space.mix_and_measure([block, noise(columns)], refill, basis)
            continue
        # SVQB (Stathopoulos and Wu, 2002): unlike Cholesky, it survives dependent columns.
        norms = np.sqrt(squares)
        values, vectors, _ = dsyev((gram - along.T @ along) / norms / norms[:, None])
        roots = np.sqrt(np.maximum(values, 8 * eps))
        mixing = vectors / roots / norms[:, None]
        safe, excess = roots[0] * _SAFE_GROWTH >= 1, along @ mixing
        astray, taken = _astray(basis, excess, slack if safe else 0)
        overlap[taken] += along[taken] @ remainder
        remainder = (vectors.T * norms * roots[:, None]) @ remainder
        weights = np.concatenate([-excess[taken], mixing])
        if safe:
            return Extension(space.mix([*astray, block], weights)[0], overlap, remainder)
        block, products = space.mix_and_measure([*astray, block], weights, basis)
    raise ConvergenceError("the basis lost its orthogonality; try another seed")


def _astray(basis: list[Panel], overlap: Array, slack: float) -> tuple[list[Panel], Array | slice]:
    """The panels that the block overlaps by more than `slack`, and their rows of `overlap`.

    Overlap grows quickly only along converged vectors, and those lie in a few early panels.
    """
    if not (slack and basis):
        return basis, slice(None)
    counts = np.array([panel.columns for panel in basis])
    starts = (counts.cumsum() - counts) * overlap.shape[1]
    chosen = np.maximum.reduceat(np.abs(overlap).reshape(-1), starts) > slack
    return list(compress(basis, chosen)), chosen.repeat(counts)


def orthonormalize(
    space: Space, panels: list[Panel], noise: Callable[[int], Panel]
) -> tuple[list[Panel], Array]:
    """Return Q and R with `panels` = Q @ R. The list is emptied, to free each panel in turn."""
    total = count_columns(panels)
    basis: list[Panel] = []
    factor = np.zeros((total, total))
    while panels:
        start = count_columns(basis)
        panel, overlap, remainder = extend(space, basis, panels.pop(0), len(basis), noise)
        assert panel is not None
        stop = start + panel.columns
        factor[:stop, start:stop] = np.vstack([overlap, remainder])
        basis.append(panel)
    return basis, factor


class Noise:
    """A seeded, repeatable supply of random panels."""

    def __init__(self, seed: int, drawn: int = 0) -> None:
        self.seed, self.drawn = seed, drawn

    def within(self, space: Space) -> Callable[[int], Panel]:
        def draw(columns: int) -> Panel:
            self.drawn += 1
            return space.random(columns, (self.seed, self.drawn))

        return draw
