"""Dense algebra on panels, wherever their rows are."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ritz.storage.sources import Array
from ritz.tasks.execution.buffers import address_of
from ritz.tasks.execution.panels import Panel, Span, tiles
from ritz.tasks.execution.site import READERS, PanelWriter, Site
from ritz.tasks.execution.team import Team, lanes
from ritz.tasks.kernels.dense import combine
from ritz.tasks.kernels.vectors import lanes_for

TILE_BYTES = 2**24
"""What a thread reads at a time from panels that are not in memory."""

_THREAD_FLOPS = 3e7
"""Less work than this is done sooner than another thread is woken."""


@dataclass(frozen=True)
class Space:
    """Makes panels of one shape and precision: on the workers if `sharded`, else on the driver."""

    team: Team
    rows: int
    width: int
    dtype: np.dtype[Any]
    sharded: bool

    def blank(self, columns: int) -> Panel:
        return self.team.panel(self.rows, self.width, columns, self.dtype)

    def random(self, columns: int, seed: tuple[int, ...]) -> Panel:
        """Uniform noise that depends on `seed` and not on who draws which rows."""
        panel = self.blank(columns)
        job = partial(_draw, panel.within(0, 0), seed)
        for pieces in self.team.run(
            "draw", self.rows, lambda *span: partial(job, span), self.sharded
        ):
            panel.pieces += pieces
        return panel

    def mix(self, panels: list[Panel], weights: Array) -> list[Panel]:
        """The columns of `panels @ weights`, in as many panels as they need."""
        outputs = [self.blank(b - a) for a, b in tiles(0, weights.shape[1], self.width)]
        self._combine("rotate", panels, weights, outputs, [])
        return outputs

    def mix_and_measure(
        self, panels: list[Panel], weights: Array, against: list[Panel]
    ) -> tuple[Panel, Array]:
        """The panel `panels @ weights`, and `[*against, panel].T @ panel`, in one sweep."""
        output = self.blank(weights.shape[1])
        return output, self._combine("orthogonalize", panels, weights, [output], [*against, output])

    def measure(self, panel: Panel, against: list[Panel]) -> Array:
        """`[*against, panel].T @ panel`"""
        return self._combine("measure", [], np.empty((0, 0)), [], [*against, panel])

    def _combine(
        self,
        name: str,
        inputs: list[Panel],
        weights: Array,
        outputs: list[Panel],
        tests: list[Panel],
    ) -> Array:
        width = self.width
        padded = weights
        if weights.shape != (len(inputs) * width, len(outputs) * width):
            padded = np.zeros((len(inputs) * width, len(outputs) * width))
            padded[_live_columns(inputs, width), : weights.shape[1]] = weights
        stacked = padded.reshape(len(inputs) * width, len(outputs), width).transpose(1, 0, 2)
        stacked = stacked.astype(self.dtype, order="C")
        panels = [*inputs, *outputs, *tests]

        def job_for(start: int, stop: int) -> Any:
            sent = [panel.within(start, stop) for panel in panels] if self.sharded else panels
            return partial(_combine_rows, name, sent, len(inputs), stacked, (start, stop))

        results = self.team.run(name, self.rows, job_for, self.sharded)
        for written, _ in results:
            for output, pieces in zip(outputs, written, strict=True):
                output.pieces += pieces
        products = _total([products for _, products in results])
        if any([panel.columns < width for panel in tests]):
            return products[_live_columns(tests, width), : tests[-1].columns]
        return products


def _live_columns(panels: list[Panel], width: int) -> Array:
    return _column_positions(tuple([panel.columns for panel in panels]), width)


@lru_cache(maxsize=64)
def _column_positions(counts: tuple[int, ...], width: int) -> Array:
    return np.flatnonzero(np.arange(width) < np.array(counts)[:, None])


def _total(terms: list[Array]) -> Array:
    return sum(terms[1:], terms[0])


def _combine_rows(
    name: str, panels: list[Panel], inputs: int, weights: Array, span: Span, site: Site
) -> tuple[list[list[Span]], Array]:
    """Run the `combine` kernel over some rows of `panels`, which are in that kernel's order."""
    width, dtype, outputs = weights.shape[2], weights.dtype, len(weights)
    tests, row_bytes = len(panels) - inputs - outputs, width * dtype.itemsize
    flops = 2 * (span[1] - span[0]) * width**2 * (inputs * outputs + tests + 2)
    threads = min(site.threads_within(TILE_BYTES), int(flops / _THREAD_FLOPS))
    spans = lanes(span[1] - span[0], threads, span[0])
    site.reserve(len(spans) * TILE_BYTES)
    writers = {
        panel.name: PanelWriter(site, panel, *span) for panel in panels[inputs : inputs + outputs]
    }
    held = [site.holding(panel, *span) for panel in panels]
    origins = [one.origin if one and one.panel.dtype == dtype else None for one in held]
    absent = {p.name: p for p, origin in zip(panels, origins, strict=True) if origin is None}
    buffers = sum([min(panel.terms, READERS + 3) for panel in absent.values()])
    height = max(TILE_BYTES // (buffers * row_bytes), 64) if absent else span[1]

    def work(start: int, stop: int) -> Array:
        products = np.zeros((tests * width, width))
        for first, last in tiles(start, stop, height):
            loaded = {
                key: writers[key].blank(first, last)
                if key in writers
                else site.read(panel, first, last).astype(dtype, copy=False)
                for key, panel in absent.items()
            }
            offset = first * row_bytes
            addresses = [
                address_of(loaded[panel.name]) if origin is None else origin + offset
                for panel, origin in zip(panels, origins, strict=True)
            ]
            combine(
                np.array(addresses, np.int64),
                inputs,
                weights,
                last - first,
                products,
                lanes_for(width, dtype),
            )
            for key in loaded.keys() & writers.keys():
                writers[key].done(first, loaded[key])
            del loaded
        return products

    products = _total(site.parallel(name, work, spans, brief=True))
    return [writer.close() for writer in writers.values()], products


def _draw(panel: Panel, seed: tuple[int, ...], span: Span, site: Site) -> list[Span]:
    site.reserve(TILE_BYTES)
    writer = PanelWriter(site, panel, *span)
    bits = np.random.PCG64(seed).advance(span[0] * panel.width)
    tile_bytes = TILE_BYTES // (64 if writer.held else 2)  # Each tile that is not held is a file.
    for start, stop in tiles(*span, tile_bytes // (8 * panel.width)):
        noise = np.random.Generator(bits).uniform(-1, 1, (stop - start, panel.width))
        noise[:, panel.columns :] = 0
        writer.put(start, noise)
    return writer.close()
