"""A progress line on standard error, for long work on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Advance: TypeAlias = Callable[[int, str], None]
"""Takes the amount newly done, and a remark to show beside the count."""


@contextmanager
def progress(title: str, unit: str, total: int | None = None) -> Iterator[Advance]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda amount, remark: None
        return
    from tqdm import tqdm

    large = unit != "passes"
    with tqdm(
        desc=title, total=total, unit=f" {unit}", unit_scale=large, delay=0.5, leave=False
    ) as bar:

        def advance(amount: int, remark: str) -> None:
            bar.set_postfix_str(remark, refresh=False)
            bar.update(amount)

        yield advance
