"""Saving the iteration's state, and taking it up again after the driver has died.

Panels are written once, so a checkpoint costs only the panels made since the last one.
"""

import logging
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from ritz.storage.chunks import file_is_intact
from ritz.storage.folders import Folder
from ritz.storage.scratch import Scratch
from ritz.tasks.execution.journal import Journal, State
from ritz.tasks.execution.panels import Panel
from ritz.tasks.execution.site import Site
from ritz.tasks.execution.team import Team
from ritz.tasks.svd.lanczos import Krylov

logger = logging.getLogger("ritz")

_VERSION = 3
_PANEL_LISTS = ("locked", "basis", "block")


@dataclass
class Progress:
    """Where a solve stands."""

    k: int
    attempt: int
    width: int
    passes: int
    drawn: int
    krylov: Krylov


class Checkpoints:
    def __init__(self, scratch: Scratch, team: Team, fingerprint: str) -> None:
        """`fingerprint` stands for the data and the settings."""
        self._scratch, self._team = scratch, team
        self._journal = Journal(scratch, f"{_VERSION}-{fingerprint}")
        self.resumed_after = 0

    def due(self) -> bool:
        return self._journal.due()

    def save(self, progress: Progress) -> None:
        panels = _panels(progress.krylov)

        def gather() -> State:
            self._team.share(panels)
            state: State = vars(progress) | vars(progress.krylov)
            del state["krylov"]
            return state | {name: list(map(_describe, state[name])) for name in _PANEL_LISTS}

        if self._journal.save(gather):
            self._team.pinned = frozenset(panel.name for panel in panels)

    def load(self) -> Progress | None:
        """The checkpoint that a run with this data and these settings left, if it is intact."""
        if (state := self._journal.load()) is None:
            return None
        state |= {name: [self._revive(*one) for one in state[name]] for name in _PANEL_LISTS}
        state["krylov"] = Krylov(**{field.name: state.pop(field.name) for field in fields(Krylov)})
        progress = Progress(**state)
        if not self._intact(self._scratch.folder, _panels(progress.krylov)):
            self._journal.reject("is damaged")
            return None
        self.resumed_after = progress.passes
        logger.warning("resuming from the checkpoint after pass %d", progress.passes)
        return progress

    def saved_k(self) -> int | None:
        """The k that a search for a share of the energy had come to."""
        return (self._journal.load() or {}).get("k")

    def discard(self) -> None:
        self._journal.discard()
        self._team.pinned = frozenset()

    def _revive(
        self, name: str, rows: int, width: int, columns: int, dtype: str, pieces: list[list[int]]
    ) -> Panel:
        self._team.live.add(name)
        spans = [(start, stop) for start, stop in pieces]
        return Panel(name, rows, width, columns, np.dtype(dtype), spans, registry=self._team.live)

    def _intact(self, folder: Folder, panels: list[Panel]) -> bool:
        files = [panel.file(piece) for panel in panels for piece in panel.pieces]
        return not files or all(
            self._team.run(
                "check", len(files), lambda a, b: partial(_all_intact, folder, files[a:b]), True
            )
        )


def _panels(state: Krylov) -> list[Panel]:
    return state.locked + state.basis + state.block


def _describe(panel: Panel) -> list[Any]:
    return [panel.name, panel.rows, panel.width, panel.columns, panel.dtype.str, panel.pieces]


def _all_intact(folder: Folder, files: list[str], site: Site) -> bool:
    return all(file_is_intact(folder, name) for name in files)
