"""A run's checkpoint: when to make one, and the file that holds it.

The file has the length of a JSON heading, the heading, the arrays' bytes and a CRC-32C. Arrays go
out and come back without a copy, since they may take most of the budget.
"""

import json
import logging
import math
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import dask.config
import dask.utils
import numpy as np
from crc32c import crc32c

from ritz.storage.chunks import TRAILER, bytes_of, file_is_intact
from ritz.storage.scratch import CHECKPOINT, Scratch

logger = logging.getLogger("ritz")

State: TypeAlias = dict[str, Any]
"""Arrays, and values that JSON can hold."""

_TIME_SHARE = 0.05
"""Of the run, at most, goes to checkpoints."""

_LENGTH_BYTES = 8


class Journal:
    def __init__(self, scratch: Scratch, identity: str) -> None:
        """`identity` stands for the data and the settings."""
        self._scratch, self._identity = scratch, identity
        self._interval = dask.utils.parse_timedelta(dask.config.get("ritz.checkpoint-interval", 5))
        self._due: float = time.monotonic() + self._interval

    def due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, gather: Callable[[], State]) -> bool:
        """Whether it was written. The time that `gather` takes also puts off the next one."""
        started = time.monotonic()
        try:
            self._write(gather())
        except OSError as error:  # The run itself may well fit, so it goes on.
            logger.warning("going on without checkpoints: %s", error.strerror or error)
            self._due = math.inf
            return False
        now = time.monotonic()
        self._due = now + (self._interval and max(self._interval, (now - started) / _TIME_SHARE))
        return True

    def load(self, into: State | None = None) -> State | None:
        """What a run of this identity left, if it is intact. Arrays of `into` are filled."""
        if not self._scratch.has_checkpoint():
            return None
        folder = self._scratch.folder
        if not file_is_intact(folder, CHECKPOINT):
            self.reject("is damaged")
            return None
        folder.read_into(CHECKPOINT, length := memoryview(bytearray(_LENGTH_BYTES)))
        heading = bytearray(int.from_bytes(length, "little"))
        folder.read_into(CHECKPOINT, memoryview(heading), _LENGTH_BYTES)
        identity, values, layouts = json.loads(heading)
        if identity != self._identity:
            self.reject("is of other data or settings")
            return None
        offset = _LENGTH_BYTES + len(heading)
        for name, layout in layouts.items():
            values[name] = array = into[name] if into else np.empty(*layout)
            folder.read_into(CHECKPOINT, bytes_of(array), offset)
            offset += array.nbytes
        return dict(values)

    def reject(self, fault: str) -> None:
        logger.warning("the checkpoint in %s %s; starting afresh", self._scratch.folder, fault)
        self.discard()
        (self._scratch.folder / "panels").remove()

    def discard(self) -> None:
        if self._scratch.has_checkpoint():
            self._scratch.folder.delete(CHECKPOINT)

    def _write(self, state: State) -> None:
        arrays = {name: one for name, one in state.items() if isinstance(one, np.ndarray)}
        values = {name: one for name, one in state.items() if name not in arrays}
        layouts = {name: [array.shape, array.dtype.str] for name, array in arrays.items()}
        heading = json.dumps([self._identity, values, layouts], default=np.generic.item).encode()
        length = len(heading).to_bytes(_LENGTH_BYTES, "little")
        contents = [bytes_of(np.ascontiguousarray(array)) for array in arrays.values()]
        parts: list[bytes | memoryview] = [length, heading, *contents]
        checksum = 0
        for part in parts:
            checksum = crc32c(part, checksum)
        self._scratch.folder.write(CHECKPOINT, *parts, checksum.to_bytes(TRAILER, "little"))
