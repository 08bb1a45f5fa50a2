"""When to make a checkpoint."""

import logging
import math
import time
from collections.abc import Callable

import dask.config
import dask.utils

logger = logging.getLogger("ritz")

_TIME_SHARE = 0.05
"""Of the run, at most, goes to checkpoints."""


class Cadence:
    def __init__(self) -> None:
        self._interval = dask.utils.parse_timedelta(dask.config.get("ritz.checkpoint-interval", 5))
        self._due: float = time.monotonic() + self._interval

    def due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, write: Callable[[], None]) -> None:
        started = time.monotonic()
        try:
            write()
        except OSError as error:  # The run itself may well fit, so it goes on.
            logger.warning("going on without checkpoints: %s", error.strerror or error)
            self._due = math.inf
            return
        now = time.monotonic()
        self._due = now + (self._interval and max(self._interval, (now - started) / _TIME_SHARE))
