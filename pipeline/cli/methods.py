"""The `ritz compare` and `ritz stream` commands."""

from typing import Any


def add_commands(commands: Any) -> None:
    pass
