"""Running a trainer's epochs, with checkpoints to go on from if the driver or a worker dies."""

import copy
import io
import json
import logging
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from crc32c import crc32c

from ritz.storage.chunks import bytes_of
from ritz.storage.errors import ClusterError, ConvergenceError
from ritz.storage.progress import progress
from ritz.storage.scratch import CHECKPOINT, Scratch
from ritz.tasks import events
from ritz.tasks.cadence import Cadence
from ritz.tasks.cf.trainer import Figures, Trainer, WorkLost

logger = logging.getLogger("ritz")

_MOST_LOSSES = 5

History = list[dict[str, Any]]


def train(
    trainer: Trainer, scratch: Scratch, identity: str, watch: Callable[[Trainer], Figures]
) -> tuple[History, int]:
    """Each epoch's figures, with those of `watch`, and how many epochs a checkpoint spared."""
    saver, cadence = _Saver(scratch, identity), Cadence()
    history = saver.load(trainer.state)
    resumed_after, scale = len(history), trainer.layout.scale
    with progress("cf", "passes", trainer.epochs) as advance:
        advance(resumed_after, "")
        for _ in range(_MOST_LOSSES):
            safe = _snapshot(trainer, history)
            try:
                while len(history) < trainer.epochs and not trainer.state["finished"]:
                    figures = trainer.step(len(history))
                    figures = watch(trainer) | figures
                    figures = {name: float(value * scale) for name, value in figures.items()}
                    history.append({"epoch": len(history) + 1} | figures)
                    advance(1, f"RMSE {figures['rmse']:.4f}")
                    events.record("cf", step=len(history), **figures)
                    if cadence.due():
                        cadence.save(partial(saver.save, trainer, history))
                        safe = _snapshot(trainer, history)
                trainer.gather()
                return history, resumed_after
            except ConvergenceError:  # Going on from a checkpoint would end here again.
                if scratch.has_checkpoint():
                    scratch.folder.delete(CHECKPOINT)
                raise
            except WorkLost:
                trainer.state |= safe[0]
                history = safe[1]
                logger.warning("a worker was lost; going back to epoch %d", len(history))
    raise ClusterError("workers keep leaving during training; see their logs, or lower `memory`")


def _snapshot(trainer: Trainer, history: History) -> tuple[dict[str, Any], History]:
    """While workers hold the users' vectors, the driver's stay as they were last gathered."""
    risked = trainer.state.keys() - {"users"} if trainer.resident else ()
    return {name: copy.copy(trainer.state[name]) for name in risked}, history[:]


class _Saver:
    """Arrays go to files of their own, which spares a copy. Two sets take turns."""

    def __init__(self, scratch: Scratch, identity: str) -> None:
        self._scratch, self._identity, self._turn = scratch, identity, 0

    def save(self, trainer: Trainer, history: History) -> None:
        self._turn = 1 - self._turn
        trainer.gather()
        arrays = {name: bytes_of(x) for name, x in trainer.state.items() if np.ndim(x)}
        scalars = {name: float(x) for name, x in trainer.state.items() if name not in arrays}
        checksums = {name: crc32c(content) for name, content in arrays.items()}
        listing = io.BytesIO()
        facts = [self._identity, self._turn, history, scalars, checksums]
        np.savez(listing, facts=np.array(json.dumps(facts)))
        for name, content in arrays.items():
            self._scratch.folder.write(f"state/{self._turn}/{name}", content)
        self._scratch.folder.write(CHECKPOINT, listing.getvalue())

    def load(self, state: dict[str, Any]) -> History:
        """Fill `state` from a checkpoint of this very run, if there is a sound one."""
        if self._scratch.has_checkpoint():
            with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
                listing = np.load(io.BytesIO(self._scratch.folder.read(CHECKPOINT)))
                identity, turn, history, scalars, checksums = json.loads(str(listing["facts"]))
                files = {name: f"state/{turn}/{name}" for name in checksums}
                if identity == self._identity and all(
                    self._checksum(files[name], state[name].nbytes) == checksums[name]
                    for name in files
                ):
                    for name, file in files.items():
                        self._scratch.folder.read_into(file, bytes_of(state[name]))
                    state |= scalars
                    self._turn = turn
                    logger.info("going on from the checkpoint after epoch %d", len(history))
                    return list(history)
            self._scratch.folder.delete(CHECKPOINT)
        return []

    def _checksum(self, file: str, size: int) -> int:
        checksum, buffer = 0, memoryview(bytearray(2**22))
        for offset in range(0, size, len(buffer)):
            self._scratch.folder.read_into(file, buffer[: size - offset], offset)
            checksum = crc32c(buffer[: size - offset], checksum)
        return checksum
