"""The methods that stop after a set number of passes, and report how far they got."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ritz.storage.progress import Advance
from ritz.storage.sources import Array
from ritz.tasks.execution.panels import Panel, count_columns
from ritz.tasks.execution.team import Team
from ritz.tasks.svd.accuracy import Triplets
from ritz.tasks.svd.band import Band, RitzPairs, Search, Watch
from ritz.tasks.svd.batches import check_room
from ritz.tasks.svd.certify import Certifier
from ritz.tasks.svd.factors import as_panels, gather_factor
from ritz.tasks.svd.hebbian import Lesson, Memory, learn, tracked_vectors
from ritz.tasks.svd.lanczos import NeedsMorePrecision, rounding_in
from ritz.tasks.svd.operator import MatrixOperator, safe_shift
from ritz.tasks.svd.orthogonal import Noise
from ritz.tasks.svd.plan import Machines, Plan, Size, make_plan
from ritz.tasks.svd.sampling import sampled_factor
from ritz.tasks.svd.solve import Settings, Start, attempts
from ritz.tasks.svd.space import Space

_Found: TypeAlias = tuple[Band, RitzPairs]

_OVERSAMPLING = 8
_BLOCKS = 5
"""The most blocks that the randomized method's basis grows to before it is cut back to one."""


def approximate(
    operator: MatrixOperator,
    team: Team,
    size: Size,
    machines: Machines,
    settings: Settings,
    advance: Advance,
    watch: Watch,
    start: Start | None,
) -> tuple[Triplets, Plan]:
    def after_pass(residual: float | None) -> None:
        advance(1, "" if residual is None else f"residual {residual:.2g}")
        watch(residual)

    k, noise, (method, passes) = settings.k, Noise(settings.seed), METHODS[settings.method]
    settings = replace(settings, passes=settings.passes or passes)
    if method is not _randomized:
        check_room(operator.matrix, tracked_vectors(k), machines, f"method={settings.method!r}")
    for dtype, aim in attempts(settings.tol if method is _randomized else 0):
        plan = make_plan(size, k, dtype, machines)
        space = Space(team, size.columns, plan.width, dtype, plan.sharded)
        search = Search(operator, space, plan, k, aim or settings.tol, noise, after_pass)
        operator.threads, operator.most_panels = plan.final_threads, plan.most_panels
        try:
            band, pairs = method(search, settings, start(space) if start else [])
        except NeedsMorePrecision:
            continue
        right, squares = band.leading(pairs, k)
        del band
        team.end_phase()
        certifier = Certifier(operator, space, plan.most_panels)
        if triplets := certifier.certify(right, squares, search.tol, noise):
            break
    assert triplets is not None
    return replace(triplets, removed=operator.removed), plan


def _randomized(search: Search, settings: Settings, start: list[Panel]) -> _Found:
    """Block Krylov iteration (Musco and Musco): keeping each iterate spares most of the passes."""
    k, width = search.k, search.space.width
    block = -(-(k + _OVERSAMPLING) // width) * width
    band = Band(search, start + search.random(max(block - count_columns(start), width)))
    residual = 1.0
    for remaining in reversed(range(settings.passes or 1)):
        pairs = band.grow(last=not remaining)
        search.watch((residual := pairs.worst(k)) if remaining else None)
        if not band.frontier:
            break
        if band.size >= _BLOCKS * block:
            band.restart(pairs, block)
    rounding = rounding_in(search.space, pairs.values[0], pairs.values[0])
    visible = rounding > pairs.values[k - 1] * min(max(search.tol, residual / 100), 1e-2)
    if search.space.dtype == np.float32 and visible:
        raise NeedsMorePrecision
    return band, pairs


def _hebbian(search: Search, settings: Settings, start: list[Panel]) -> _Found:
    operator, team = search.operator, search.space.team
    memory = Memory(np.zeros((search.space.rows, tracked_vectors(search.k))))
    for number in range(settings.passes or 1):
        # The last pass's factor points the way, but it has seen these very rows.
        np.divide(memory.factor, 2, out=memory.factor)
        lesson = Lesson((settings.seed, number), _shift(operator), centring=operator.centring)
        memory = learn(team, operator.matrix, memory, lesson)
        operator.passes += 1
        search.watch(None)
    return _best_within(search, start, memory.factor[:, : search.k + _OVERSAMPLING])


def _sampled(search: Search, settings: Settings, start: list[Panel]) -> _Found:
    """Each sample after the first is of what the best vectors so far leave out."""
    operator, team, k = search.operator, search.space.team, search.k
    samples, known = settings.samples or max(20 * k, 1000), np.empty((search.space.rows, 0))
    given = team, operator.matrix, operator.centring, _shift(operator)
    for remaining in reversed(range(settings.passes or 1)):
        seed = settings.seed, remaining
        factor = sampled_factor(*given, known, samples, k + _OVERSAMPLING, seed)
        operator.passes += 1
        band, pairs = _best_within(search, start, factor)
        if remaining:
            start, values = band.leading(pairs, k + _OVERSAMPLING)
            known = gather_factor(team, start, np.ones(len(values)))
    return band, pairs


def _best_within(search: Search, panels: list[Panel], vectors: Array) -> _Found:
    """Merge sets of vectors by Rayleigh-Ritz, which does at least as well as each. One pass."""
    count = vectors.shape[1]
    if count:
        panels = panels + as_panels(search.space, count, lambda start, stop: vectors[start:stop])
    band = Band(search, panels + search.random(search.k - count_columns(panels)))
    pairs = band.grow(last=True)
    search.watch(None)
    return band, pairs


def _shift(operator: MatrixOperator) -> int:
    return min(safe_shift(operator.matrix), 1000)


METHODS: dict[str, tuple[Callable[[Search, Settings, list[Panel]], _Found], int]] = {
    "randomized": (_randomized, 4),
    "gha": (_hebbian, 1),
    "sampling": (_sampled, 2),
}
"""Each method, and its default number of passes."""
