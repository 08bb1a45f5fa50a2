"""The generalized Hebbian algorithm: Sanger's rule in mini-batches, which is Oja's for one vector.

For rows Z, weights W and outputs Y = Z·W, the rule is

    W ← W + (ZᵀY − W·triu(YᵀY))·diag(η).

Three choices leave nothing to tune:

- The gain ηᵢ is 1/‖yᵢ‖², the least-squares one. It is free of the data's scale.
- Z is the batch together with a factor that stands for all earlier rows, so the gain falls as the
  stream grows, and repeating a step cannot make the weights forget.
- Before each step, W is turned to make it orthonormal and the outputs uncorrelated. Then
  W·triu(YᵀY)·diag(η) is W itself, and the step is ZᵀY·diag(η).

Threads and workers learn from their own rows, and their factors are merged.
"""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ritz.storage.matrices.matrix import Matrix
from ritz.storage.sources import Array
from ritz.tasks.execution.buffers import allocate
from ritz.tasks.execution.panels import Panel, Span
from ritz.tasks.execution.site import Site
from ritz.tasks.execution.team import Team
from ritz.tasks.execution.threads import single_threaded_blas
from ritz.tasks.svd.batches import WIDTH, Batch, Reader, map_lanes, merged, turn_in_place
from ritz.tasks.svd.factors import as_panel
from ritz.tasks.svd.strips import Centring, Outer

STEPS = 3
"""Of the rule, on each batch."""

_NEGLIGIBLE = 1e-14


def tracked_vectors(k: int) -> int:
    """More than k, since the stream's leading vectors need not lead in each part of it."""
    return -(-(3 * k // 2 + 12) // WIDTH) * WIDTH


@dataclass(frozen=True)
class Memory:
    """All that is kept of the rows seen. With a `mean`, the factor is of the rows less that."""

    factor: Array
    weight: float = 0.0
    """The number of rows, less what has been forgotten."""
    mean: Array | None = None


@dataclass(frozen=True)
class Lesson:
    """How to learn from a matrix."""

    seed: tuple[int, ...]
    shift: int
    """Factors are of the rows times 2**`shift`."""
    half_life: float = np.inf
    """The number of later rows that halves a row's weight."""
    centring: Centring | None = None
    """Means that are known beforehand, for a `Memory` that tracks none."""


def learn(team: Team, matrix: Matrix, memory: Memory, lesson: Lesson) -> Memory:
    """One pass over `matrix`, which has a column for each row of the memory's factor."""
    columns, vectors = memory.factor.shape
    past = as_panel(team, memory.factor) if memory.weight else None
    mean = None if memory.mean is None else as_panel(team, memory.mean[:, None])
    lane = _Lane(lesson, matrix.row_span, vectors, memory.weight, past, mean)
    # Factors are too large to send through the scheduler. Each process has its place in this panel.
    outbox = team.panel(matrix.shape[0] * columns, vectors, vectors, memory.factor.dtype)

    def fetched(place: Span | None, found: Memory) -> Memory:
        if place is None:
            return found
        outbox.pieces = [place]
        return replace(found, factor=team.here().read(outbox, *place))

    finish = partial(_finish, lesson.shift, outbox.within(0, 0))
    results = map_lanes(team, "hebbian-learn", matrix, vectors, lane, finish)
    with single_threaded_blas():
        join = partial(_joined, lesson.shift, team.site.threads)
        return reduce(join, (fetched(*result) for result in results))


@dataclass(frozen=True)
class _Lane:
    lesson: Lesson
    rows: Span
    vectors: int
    weight: float
    past: Panel | None
    mean: Panel | None

    def __reduce__(self) -> tuple[Any, ...]:
        panels = (panel and panel.within(0, panel.rows) for panel in (self.past, self.mean))
        return _Lane, (self.lesson, self.rows, self.vectors, self.weight, *panels)

    def __call__(self, reader: Reader) -> Memory:
        """Start from a share of the past, so that the lanes together count it once."""
        lesson, (first, last), (top, end) = self.lesson, reader.rows, self.rows
        columns, site = reader.section.shape[1], reader.site
        share = (last - first) / (end - top) * 0.5 ** ((end - top) / lesson.half_life)
        factor, weight = allocate((columns, self.vectors), np.dtype(float)), self.weight * share
        np.multiply(site.read(self.past, 0, columns) if self.past else 0, share**0.5, out=factor)
        mean = site.read(self.mean, 0, columns)[:, 0] if self.mean else None
        known = lesson.centring.load(site, (first, last), columns) if lesson.centring else None
        random = np.random.default_rng((*lesson.seed, first))
        for batch in reader.batches(2.0**lesson.shift):
            ages = end - 1 - np.arange(batch.start, batch.start + len(batch))
            weights = 0.5 ** (ages / lesson.half_life)
            if not (added := float(weights.sum())):
                continue
            if mean is None:
                batch.removed = known
            else:
                mean = _centre(batch, weights / added, mean, weight / (weight + added))
            batch.weights *= np.sqrt(weights)
            hebbian_steps(factor, batch, random)
            weight += added
        return Memory(factor, weight, mean)


def _centre(batch: Batch, shares: Array, mean: Array, past_share: float) -> Array:
    """Have the batch add just what the scatter about the new mean gains, and return that mean."""
    own = np.zeros((batch.columns, 1))
    replace(batch, weights=shares).add_transposed(np.ones((len(batch), 1)), own)
    gap = own[:, 0] - mean
    batch.removed = Outer(batch.start, None, own[:, 0] - np.sqrt(past_share) * gap)
    moved: Array = own[:, 0] - past_share * gap
    return moved


def hebbian_steps(factor: Array, batch: Batch, random: np.random.Generator) -> None:
    """Make `factor` stand for the batch as well. A third of the weights start as its first columns.

    The rest start at random, since weights learn little from rows on a subject that is new to them.
    """
    vectors = factor.shape[1]
    past = factor[:, : np.count_nonzero(np.einsum("ij,ij->j", factor, factor))]
    lead = min(past.shape[1], vectors // 3)
    fresh = vectors + WIDTH - lead
    if batch.columns <= len(batch):
        weights = np.hstack([past[:, :lead], random.uniform(-1, 1, (batch.columns, fresh))])
        for _ in range(STEPS):
            weights, energies = sanger_step(weights, past, batch)
        kept = min(len(energies), vectors)
        factor[:, :kept], factor[:, kept:] = weights[:, :kept] * np.sqrt(energies[:kept]), 0
    else:
        noise = random.uniform(-1, 1, (past.shape[1] + len(batch), fresh))
        _steps_by_rows(factor, past, batch, lead, noise)


def sanger_step(weights: Array, past: Array, batch: Batch) -> tuple[Array, Array]:
    """The new weights, and ‖y‖² for each. Z is `past`ᵀ on top of the batch."""
    hebbian = past @ (past.T @ weights)
    batch.add_gram(weights, hebbian)
    turn, energies = _aligned(weights.T @ weights, weights.T @ hebbian)
    return hebbian @ (turn / energies), energies


def _steps_by_rows(factor: Array, past: Array, batch: Batch, lead: int, noise: Array) -> None:
    """The same steps on the B of W = ZᵀB, which is smaller where columns outnumber rows."""
    held = past.shape[1]
    cross = np.vstack([past.T @ past, batch.times(past)])

    def outputs_of(mixture: Array) -> Array:
        upper, lower = mixture[:held], mixture[held:]
        outputs: Array = cross @ upper
        outputs[:held] += cross[held:].T @ lower
        batch.add_outer(lower, outputs[held:])
        return outputs

    mixture = np.hstack([np.eye(len(noise), lead), noise])
    outputs = np.hstack([cross[:, :lead], outputs_of(noise)])
    for step in range(STEPS):
        outputs = outputs_of(mixture) if step else outputs
        turn, energies = _aligned(mixture.T @ outputs, outputs.T @ outputs)
        mixture = outputs @ (turn / energies)
    vectors = factor.shape[1]
    mixture = mixture[:, :vectors] * np.sqrt(energies[:vectors])
    missing = vectors - mixture.shape[1]
    turn_in_place(factor, np.pad(mixture[:held], ((0, vectors - held), (0, missing))))
    batch.add_transposed(mixture[held:], factor)


def _aligned(overlaps: Array, correlations: Array) -> tuple[Array, Array]:
    """From WᵀW and YᵀY, the turn that makes the first I and the second diagonal; and its diagonal.

    Directions that are lost in rounding are dropped.
    """
    lengths = np.sqrt(np.maximum(np.abs(overlaps.diagonal()), 1e-300))
    sizes, axes = np.linalg.eigh(overlaps / lengths / lengths[:, None])
    sound = sizes > sizes.max(initial=0) * _NEGLIGIBLE
    whitening = axes[:, sound] / np.sqrt(sizes[sound]) / lengths[:, None]
    energies, turn = np.linalg.eigh(whitening.T @ correlations @ whitening)
    order = np.flatnonzero(energies > energies.max(initial=0) * _NEGLIGIBLE)[::-1]
    return whitening @ turn[:, order], energies[order]


def _finish(
    shift: int, outbox: Panel, lanes: list[Memory], first_row: int, site: Site
) -> tuple[Span | None, Memory]:
    memory = reduce(partial(_joined, shift, site.threads), lanes)
    if not site.shares:
        return None, memory
    place = site.write(outbox, first_row * len(memory.factor), memory.factor)
    return place, replace(memory, factor=np.empty(0))


def _joined(shift: int, threads: int, first: Memory, second: Memory) -> Memory:
    weight, factors, mean = first.weight + second.weight, [first.factor, second.factor], first.mean
    if first.mean is not None and second.mean is not None and weight:
        gap = second.mean - first.mean
        mean = first.mean + gap * (second.weight / weight)
        factors += [np.ldexp(gap, shift)[:, None] * np.sqrt(first.weight * second.weight / weight)]
    return Memory(merged(factors, first.factor.shape[1], threads), weight, mean)
