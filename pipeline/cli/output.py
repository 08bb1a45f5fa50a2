"""A command's outcome as text: a dict as a list of facts, and a list of dicts as a table."""

from typing import Any

_SHOWN_VALUES = 10


def as_text(outcome: dict[str, Any] | list[dict[str, Any]]) -> str:
    if isinstance(outcome, list):
        rows = [[_cell(value) for value in row.values()] for row in outcome]
        return _aligned([list(outcome[0]), *rows]) if outcome else ""
    stored = "path" in outcome
    facts = {name: value for name, value in outcome.items() if value not in (None, [])}
    return _aligned([[name.replace("_", " "), _fact(name, facts[name], stored)] for name in facts])


def _fact(name: str, value: Any, stored: bool) -> str:
    if name == "shape":
        return " x ".join(f"{side:,}" for side in value)
    if name == "residuals":
        return f"at most {max(value):.2g}"
    if name == "s":  # With no store to hold them, this is the only place to get them.
        values = [f"{number:.7g}" for number in value]
        cut = stored and len(value) > _SHOWN_VALUES
        return " ".join([*values[: _SHOWN_VALUES - 1], "...", values[-1]] if cut else values)
    if type(value) is int and name != "seed":
        return f"{value:,}"
    return ", ".join(value) if isinstance(value, list) else _cell(value)


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4g}"
    # Documents may hold escape codes, which a terminal would obey.
    return "".join(c if c.isprintable() else " " for c in ("" if value is None else str(value)))


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)) for row in rows)
    return "\n".join(line.rstrip() for line in lines)
