"""Saving the iteration's state, and taking it up again after the driver has died.

Panels are written once, so a checkpoint costs only the panels made since the last one.
"""

import io
import json
import logging
import zipfile
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
from crc32c import crc32c

from ritz.storage.chunks import TRAILER
from ritz.storage.folders import Folder
from ritz.storage.scratch import CHECKPOINT, Scratch
from ritz.tasks.cadence import Cadence
from ritz.tasks.lanczos import Krylov
from ritz.tasks.panels import Panel
from ritz.tasks.site import Site
from ritz.tasks.space import TILE_BYTES
from ritz.tasks.team import Team

logger = logging.getLogger("ritz")

_VERSION = 2
_UNREADABLE = OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile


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
        self._scratch, self._team, self._cadence = scratch, team, Cadence()
        self._identity = f"{_VERSION}-{fingerprint}"
        self.resumed_after = 0

    def due(self) -> bool:
        return self._cadence.due()

    def save(self, progress: Progress) -> None:
        self._cadence.save(partial(self._write, progress))

    def _write(self, progress: Progress) -> None:
        state = {field.name: getattr(progress.krylov, field.name) for field in fields(Krylov)}
        panels = _panels(progress.krylov)
        self._team.share(panels)
        arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
        record = vars(progress) | {
            "identity": self._identity,
            "krylov": {name: value for name, value in state.items() if name not in arrays},
        }
        content = io.BytesIO()
        np.savez(
            content, allow_pickle=False, record=json.dumps(record, default=_describe), **arrays
        )
        self._scratch.folder.write(CHECKPOINT, content.getbuffer())
        self._team.pinned = frozenset(panel.name for panel in panels)

    def load(self) -> Progress | None:
        """The checkpoint that a run with this data and these settings left, if it is intact."""
        if not self._scratch.has_checkpoint():
            return None
        folder = self._scratch.folder
        try:
            progress = self._read(folder)
            fault = "is of other data or settings" if progress is None else ""
        except _UNREADABLE:
            progress, fault = None, "is damaged"
        if progress and not self._intact(folder, _panels(progress.krylov)):
            progress, fault = None, "is damaged"
        if progress is None:
            logger.warning("the checkpoint in %s %s; starting afresh", folder, fault)
            self.discard()
            (folder / "panels").remove()
        else:
            self.resumed_after = progress.passes
            logger.warning("resuming from the checkpoint after pass %d", progress.passes)
        return progress

    def saved_k(self) -> int | None:
        """The k that a search for a share of the energy had come to."""
        with suppress(*_UNREADABLE):
            progress = self._read(self._scratch.folder) if self._scratch.has_checkpoint() else None
            return progress.k if progress else None
        return None

    def discard(self) -> None:
        if self._scratch.has_checkpoint():
            self._scratch.folder.delete(CHECKPOINT)
        self._team.pinned = frozenset()

    def _read(self, folder: Folder) -> Progress | None:
        with np.load(io.BytesIO(folder.read(CHECKPOINT)), allow_pickle=False) as saved:
            arrays = dict(saved)
        record = json.loads(str(arrays.pop("record")), object_hook=self._revive)
        if record.pop("identity") != self._identity:
            return None
        return Progress(**record | {"krylov": Krylov(**record["krylov"], **arrays)})

    def _revive(self, record: dict[str, Any]) -> Any:
        if "panel" not in record:
            return record
        name, rows, width, columns, dtype, pieces = record["panel"]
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


def _describe(panel: Panel) -> dict[str, Any]:
    return {
        "panel": [panel.name, panel.rows, panel.width, panel.columns, panel.dtype.str, panel.pieces]
    }


def _all_intact(folder: Folder, files: list[str], site: Site) -> bool:
    buffer = memoryview(bytearray(TILE_BYTES))
    for name in files:
        if not folder.has(name):
            return False
        size, checksum = folder.read_into(name, buffer[:0]), 0
        for offset in range(0, size, TILE_BYTES):
            folder.read_into(name, part := buffer[: size - offset], offset)
            checksum = crc32c(part, checksum)
        # Any bytes followed by their own checksum have this one.
        if size <= TRAILER or checksum != crc32c(bytes(TRAILER)):
            return False
    return True
