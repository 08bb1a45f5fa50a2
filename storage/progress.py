"""A progress line on standard error, for long work on a terminal."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

Advance: TypeAlias = Callable[[int, str], None]
"""Takes the amount newly done, and a remark to show beside the count."""

abandoned: ContextVar[Callable[[], bool]] = ContextVar("abandoned", default=lambda: False)
"""Ctrl-C reaches only the main thread. Work on others asks this whenever it has made progress."""


@contextmanager
def progress(title: str, unit: str, total: int | None = None) -> Iterator[Advance]:
    is_abandoned = abandoned.get()

    def stop_if_abandoned(amount: int = 0, remark: str = "") -> None:
        if is_abandoned():
            raise CancelledError

    stop_if_abandoned()
    if not (sys.stderr and sys.stderr.isatty()):
        yield stop_if_abandoned
        return
    from tqdm import tqdm

    large = unit != "passes"
    with tqdm(
        desc=title, total=total, unit=f" {unit}", unit_scale=large, delay=0.5, leave=False
    ) as bar:

        def advance(amount: int, remark: str) -> None:
            stop_if_abandoned()
            bar.set_postfix_str(remark, refresh=False)
            bar.update(amount)

        yield advance
