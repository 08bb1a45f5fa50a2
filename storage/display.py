"""Facts as people read them: in a terminal, on a page, or in a notebook."""

import html
from typing import Any

_SHOWN_VALUES = 10


def readable_facts(facts: dict[str, Any], every_value: bool = False) -> list[tuple[str, str]]:
    """Names and values as text. Empty ones are left out."""
    return [
        (name.replace("_", " "), _fact(name, value, every_value))
        for name, value in facts.items()
        if value not in (None, [], {})
    ]


def readable(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, list):
        return ", ".join(map(readable, value))
    if isinstance(value, dict):
        return ", ".join(" ".join(fact) for fact in readable_facts(value))
    # Documents may hold escape codes, which a terminal would obey.
    text = "" if value is None else str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def format_bytes(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.4g} {unit}"
    return f"{size:g} bytes"


def notebook_view(title: str, facts: dict[str, Any]) -> str:
    cell = '<td style="text-align: left">{}</td>'
    rows = (
        "".join(cell.format(html.escape(text)) for text in fact) for fact in readable_facts(facts)
    )
    heading = f'<th colspan="2" style="text-align: left">{html.escape(title)}</th>'
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in (heading, *rows))}</table>"


def _fact(name: str, value: Any, every_value: bool) -> str:
    if name == "shape":
        return " x ".join(f"{side:,}" for side in value)
    if name == "residuals":
        return f"at most {max(value):.2g}"
    if name in ("bytes", "peak_memory"):
        return format_bytes(value)
    if isinstance(value, list) and isinstance(value[0], float):
        values = [f"{number:.7g}" for number in value]
        cut = len(value) > _SHOWN_VALUES and not (every_value and name == "s")
        return " ".join([*values[: _SHOWN_VALUES - 1], "...", values[-1]] if cut else values)
    return f"{value:,}" if type(value) is int and name != "seed" else readable(value)
