"""Turning panels into U and Vᵀ, in memory or chunk by chunk in a store."""

from functools import partial
from typing import Any

import numpy as np

from ritz.storage.folders import Folder
from ritz.storage.sources import Array
from ritz.storage.store import Checksums
from ritz.tasks.buffers import allocate
from ritz.tasks.kernels.dense import largest_magnitudes
from ritz.tasks.panels import Panel, Span, count_columns, tiles
from ritz.tasks.site import Site
from ritz.tasks.team import Team, lanes

_NEAR_TIE = 1e-4
_CHUNK_BYTES = 2**22
_THREAD_BYTES = 5 * _CHUNK_BYTES
"""A chunk, its transpose, and Zarr's copies of it."""


def fix_signs(team: Team, right: list[Panel], remote: bool) -> Array:
    """For each v, the sign that makes its largest entry positive; in a near tie, the first."""
    spans = _chunks(right)
    peaks = np.concatenate(_over_chunks(team, "find-signs", right, _peaks, remote))
    thresholds = peaks.max(axis=0) * (1 - _NEAR_TIE)
    chunks = (peaks >= thresholds).argmax(axis=0)
    signs, site = [], team.here()
    for column, (chunk, threshold) in enumerate(zip(chunks, thresholds, strict=True)):
        panel, within = divmod(column, right[0].width)
        entries = site.read(right[panel], *spans[chunk])[:, within]
        signs.append(1.0 if entries[(np.abs(entries) >= threshold).argmax()] >= 0 else -1.0)
    return np.array(signs, right[0].dtype)


def gather_factor(team: Team, panels: list[Panel], signs: Array) -> Array:
    """The vectors as the columns of one array, whose memory the caller has reserved."""
    out = np.empty((panels[0].rows, len(signs)), panels[0].dtype)

    def fill(site: Site, panels: list[Panel], span: Span) -> None:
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
    """The results of `work(site, panels, span)` for every chunk, in order."""
    spans = _chunks(panels)

    def job_for(first: int, last: int) -> Any:
        sent = [panel.within(spans[first][0], spans[last - 1][1]) for panel in panels]
        return partial(_run_chunks, name, work, sent, spans[first:last])

    if remote:
        team.share(panels)
    return [result for share in team.run(name, len(spans), job_for, remote) for result in share]


def _run_chunks(
    name: str, work: Any, panels: list[Panel], spans: list[Span], site: Site
) -> list[Any]:
    shares = lanes(len(spans), site.threads_within(_THREAD_BYTES))
    site.reserve(len(shares) * _THREAD_BYTES)
    done = site.parallel(name, lambda a, b: [work(site, panels, s) for s in spans[a:b]], shares)
    return [result for share in done for result in share]


def _peaks(site: Site, panels: list[Panel], span: Span) -> Array:
    found = [largest_magnitudes(site.read(panel, *span))[: panel.columns] for panel in panels]
    return np.concatenate(found)[None]


def _assemble(site: Site, panels: list[Panel], signs: Array, span: Span, out: Array) -> None:
    for panel, (a, b) in zip(panels, tiles(0, len(signs), panels[0].width), strict=True):
        out[:, a:b] = site.read(panel, *span)[:, : b - a]
    out *= signs


def _writer(panels: list[Panel], folder: Folder, name: str) -> Any:
    from ritz.storage.writing import ArrayWriter

    order = -1 if name == "vt" else 1
    shape, chunks = (
        (rows, count_columns(panels)) for rows in (panels[0].rows, _chunk_rows(panels))
    )
    return ArrayWriter(folder, name, shape[::order], chunks[::order], panels[0].dtype)


def _store_chunk(
    signs: Array, folder: Folder, name: str, site: Site, panels: list[Panel], span: Span
) -> Checksums:
    chunk = allocate((span[1] - span[0], len(signs)), panels[0].dtype)
    _assemble(site, panels, signs, span, chunk)
    region, values = (np.s_[:, slice(*span)], chunk.T) if name == "vt" else (slice(*span), chunk)
    written: Checksums = _writer(panels, folder, name).write(region, values)
    return written
