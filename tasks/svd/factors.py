"""Turning arrays into panels, and panels into U and Vᵀ, in memory or in a store."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ritz.storage.folders import Folder
from ritz.storage.sources import Array
from ritz.storage.store import Checksums
from ritz.tasks.execution.buffers import allocate
from ritz.tasks.execution.mapping import map_items
from ritz.tasks.execution.panels import Panel, Span, count_columns, tiles
from ritz.tasks.execution.site import PanelWriter, Site
from ritz.tasks.execution.team import Team
from ritz.tasks.kernels.dense import largest_magnitudes
from ritz.tasks.svd.space import Space

_NEAR_TIE = 1e-4
_CHUNK_BYTES = 2**22
_THREAD_BYTES = 5 * _CHUNK_BYTES
"""A chunk, its transpose, and Zarr's copies of it."""


def as_panel(team: Team, array: Array) -> Panel:
    """One panel as wide as `array`, which must not change afterwards. Workers can read it."""
    rows, columns = array.shape
    panel, site = team.panel(rows, columns, columns, array.dtype), team.here()
    array = np.ascontiguousarray(array)
    if team.workers or not site.hold(panel, 0, panel.rows, array):
        site.write(panel, 0, array)
    panel.pieces = [(0, panel.rows)]
    return panel


def as_panels(space: Space, count: int, read: Callable[[int, int], Array]) -> list[Panel]:
    """`count` vectors in a space. `read(start, stop)` gives those rows of them."""
    groups, site = tiles(0, count, space.width), space.team.here()
    panels = [space.blank(last - first) for first, last in groups]
    site.reserve(_THREAD_BYTES)
    writers = [PanelWriter(site, panel, 0, space.rows, not space.sharded) for panel in panels]
    for start, stop in tiles(0, space.rows, max(_CHUNK_BYTES // (8 * count), 1)):
        rows = read(start, stop)
        for writer, (first, last) in zip(writers, groups, strict=True):
            tile = writer.blank(start, stop)
            tile[:, : last - first], tile[:, last - first :] = rows[:, first:last], 0
            writer.done(start, tile)
    for panel, writer in zip(panels, writers, strict=True):
        panel.pieces = writer.close()
    return panels


def fix_signs(team: Team, right: list[Panel], remote: bool) -> Array:
    """For each v, the sign that makes its largest entry positive; in a near tie, the first."""
    spans = _chunks(right)
    peaks = np.concatenate(_over_chunks(team, "find-signs", right, _peaks, remote))
    largest = peaks.max(axis=0)
    chunks = (peaks >= largest * (1 - _NEAR_TIE)).argmax(axis=0)
    signs, site = [], team.here()
    for column, (chunk, peak) in enumerate(zip(chunks, largest, strict=True)):
        panel, within = divmod(column, right[0].width)
        signs.append(sign_of(site.read(right[panel], *spans[chunk])[:, within], peak))
    return np.array(signs, right[0].dtype)


def sign_of(entries: Array, largest: Any) -> float:
    """That of the first entry whose magnitude is near the `largest`."""
    return 1.0 if entries[(np.abs(entries) >= largest * (1 - _NEAR_TIE)).argmax()] >= 0 else -1.0


def gather_factor(team: Team, panels: list[Panel], signs: Array) -> Array:
    """The vectors as the columns of one array, whose memory the caller has reserved."""
    out = np.empty((panels[0].rows, len(signs)), panels[0].dtype)

    def fill(panels: list[Panel], site: Site, span: Span) -> None:
        _assemble(site, panels, signs, span, out[span[0] : span[1]])

    _over_chunks(team, "gather", panels, fill, remote=False)
    return out


def store_factor(
    team: Team, panels: list[Panel], signs: Array, folder: Folder, name: str, remote: bool
) -> Checksums:
    """Write the array `name`: the vectors are the columns of "u", and the rows of "vt"."""
    write = partial(_store_chunk, signs, folder, name)
    checksums: Checksums = _writer(panels, folder, name).describe()
    for written in _over_chunks(team, f"write-{name}", panels, write, remote):
        checksums |= written
    return checksums


def _chunks(panels: list[Panel]) -> list[Span]:
    return tiles(0, panels[0].rows, _chunk_rows(panels))


def _chunk_rows(panels: list[Panel]) -> int:
    row_bytes = count_columns(panels) * panels[0].dtype.itemsize
    count = -(-panels[0].rows * row_bytes // _CHUNK_BYTES)
    return -(-panels[0].rows // count)


def _over_chunks(team: Team, name: str, panels: list[Panel], work: Any, remote: bool) -> list[Any]:
    """The results of `work(panels, site, span)` for every chunk, in order."""
    if remote:
        team.share(panels)
    spans = _chunks(panels)
    work = partial(work, [panel.within(0, panel.rows) for panel in panels])
    return map_items(team, name, work, spans, [1] * len(spans), _THREAD_BYTES, remote)


def _peaks(panels: list[Panel], site: Site, span: Span) -> Array:
    found = [largest_magnitudes(site.read(panel, *span))[: panel.columns] for panel in panels]
    return np.concatenate(found)[None]


def _assemble(site: Site, panels: list[Panel], signs: Array, span: Span, out: Array) -> None:
    for panel, (a, b) in zip(panels, tiles(0, len(signs), panels[0].width), strict=True):
        np.multiply(site.read(panel, *span)[:, : b - a], signs[a:b], out=out[:, a:b])


def _writer(panels: list[Panel], folder: Folder, name: str) -> Any:
    from ritz.storage.writing import ArrayWriter

    order = -1 if name == "vt" else 1
    shape, chunks = (
        (rows, count_columns(panels)) for rows in (panels[0].rows, _chunk_rows(panels))
    )
    return ArrayWriter(folder, name, shape[::order], chunks[::order], panels[0].dtype)


def _store_chunk(
    signs: Array, folder: Folder, name: str, panels: list[Panel], site: Site, span: Span
) -> Checksums:
    chunk = allocate((span[1] - span[0], len(signs)), panels[0].dtype)
    _assemble(site, panels, signs, span, chunk)
    region, values = (np.s_[:, slice(*span)], chunk.T) if name == "vt" else (slice(*span), chunk)
    written: Checksums = _writer(panels, folder, name).write(region, values)
    return written
