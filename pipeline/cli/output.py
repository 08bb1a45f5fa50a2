"""A command's outcome as text: a dict as a list of facts, and a list of dicts as a table."""

import json
from dataclasses import dataclass
from typing import Any

from ritz.storage.display import readable, readable_facts


@dataclass(frozen=True)
class Shown:
    """An outcome that has a text of its own."""

    plain: Any
    text: str


def as_text(outcome: dict[str, Any] | list[dict[str, Any]] | Shown) -> str:
    if isinstance(outcome, Shown):
        return outcome.text
    if isinstance(outcome, list):
        rows = [[readable(value) for value in row.values()] for row in outcome]
        return _aligned([list(outcome[0]), *rows]) if outcome else ""
    # With no store to hold the singular values, this is the only place to get them.
    return _aligned(list(map(list, readable_facts(outcome, every_value="path" not in outcome))))


def frame_rows(frame: Any) -> list[dict[str, Any]]:
    """A DataFrame as plain values, with None for what is missing."""
    return list(json.loads(frame.to_json(orient="records", double_precision=15)))


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)) for row in rows)
    return "\n".join(line.rstrip() for line in lines)
