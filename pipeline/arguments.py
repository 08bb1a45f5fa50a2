"""Checks of the arguments that many calls share."""

import math
import numbers
import sys
import warnings
from collections.abc import Collection
from typing import Any

from ritz.storage.errors import InputError


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least}, not {value!r}")


def check_number(name: str, value: Any, positive: bool = False) -> None:
    if not (isinstance(value, numbers.Real) and math.isfinite(value)) or positive and value <= 0:
        raise InputError(f"{name} must be a {'positive ' * positive}number, not {value!r}")


def check_flags(**flags: Any) -> None:
    for name, flag in flags.items():
        if flag not in (True, False):
            raise InputError(f"{name} must be True or False, not {flag!r}")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"there is no {name} {value!r}; choose from {', '.join(choices)}")


def warn_caller(warning: Warning) -> None:
    """Warn at the line that called ritz, however deep in it this is."""
    level = 2
    while sys._getframe(level - 1).f_globals.get("__name__", "").startswith("ritz.pipeline"):
        level += 1
    warnings.warn(warning, stacklevel=level)
