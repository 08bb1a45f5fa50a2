"""Checks of the arguments that many calls share."""

import numbers
from collections.abc import Collection
from typing import Any

from ritz.storage.errors import InputError


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least}, not {value!r}")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"there is no {name} {value!r}; choose from {', '.join(choices)}")
