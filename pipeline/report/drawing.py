"""The look of every figure, and figures as SVG. Nothing here touches pyplot's state."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ritz.storage.display import readable
from ritz.storage.sources import Array

MOST_POINTS = 4000

_PAIRED = [matplotlib.colormaps["tab20"](at) for at in range(20)]
COLOURS = _PAIRED[::2] + _PAIRED[1::2]
_OTHERS = (0.8, 0.8, 0.8, 1.0)
_STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.edgecolor": "#9aa1ab",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "font.size": 9,
    "grid.color": "#e8eaee",
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser has fonts for every script.
}
_SCORES = {"rmse": "RMSE", "mae": "MAE", "map": "MAP", "ndcg": "nDCG", "precision": "precision"}
_SCORES |= {"recall": "recall", "f": "F", "seconds": "seconds"}
_guard = threading.RLock()


@contextmanager
def styled() -> Iterator[None]:
    with _guard, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def blank_figure(height: float) -> Figure:
    return Figure((10.5, height), layout="constrained")


def panels(count: int = 1, height: float = 3.0, **options: Any) -> tuple[Figure, Any]:
    """A figure with `count` axes in a row."""
    figure = blank_figure(height)
    return figure, figure.subplots(1, count, squeeze=False, **options)[0]


def literal(text: object, longest: int = 30) -> str:
    """Users' text as Matplotlib must be given it, since it reads $...$ as mathematics."""
    plain = readable(text)
    return (plain if len(plain) <= longest else f"{plain[: longest - 1]}…").replace("$", r"\$")


def sample(count: int) -> Array:
    chosen = np.random.default_rng(0).choice(count, min(count, MOST_POINTS), replace=False)
    return np.sort(chosen)


def scatter_by_label(
    figure: Figure, clouds: list[tuple[Any, Array, Array]], labels: list[str]
) -> None:
    """Draw each (axes, x, y), in one colour for each of the commonest labels."""
    names, codes, counts = np.unique(
        np.array(labels, object), return_inverse=True, return_counts=True
    )
    common = [at for at in np.argsort(-counts, kind="stable") if names[at]][: len(COLOURS)]
    common.sort()
    palette = np.tile(_OTHERS if common else COLOURS[0], (len(names), 1))
    palette[common] = np.reshape(COLOURS[: len(common)], (-1, 4))
    order = np.random.default_rng(0).permutation(len(labels))  # Or the last label hides the rest.
    order = order[np.argsort(np.isin(codes[order], common), kind="stable")]  # Grey goes below.
    size = np.clip(12_000 / len(labels), 5, 30)
    for axes, x, y in clouds:
        axes.locator_params(nbins=5)
        axes.scatter(
            x[order],
            y[order],
            size,
            palette[codes[order]],
            alpha=0.75,
            linewidths=0,
            rasterized=True,
        )
    if common:
        marks = [Line2D([], [], color=palette[at], marker="o", linestyle="") for at in common]
        legend = figure.legend(
            marks, ["-"] * len(marks), loc="outside right upper", handletextpad=0
        )
        for text, at in zip(legend.texts, common, strict=True):  # It would drop a label like _x.
            text.set_text(literal(names[at]))


def score_chart(rows: list[dict[str, Any]]) -> Figure:
    """A panel for each score, with a line for each method or setting."""

    def name(row: dict[str, Any]) -> str:
        parts = [row.get(key) for key in ("method", "mode", "measure")]
        parts += [row.get("k") and f"k={row['k']:g}", "unweighted" * (row.get("weighted") is False)]
        return ", ".join(filter(None, parts))

    columns = {score: np.array([row.get(score) for row in rows], float) for score in _SCORES}
    columns = {score: values for score, values in columns.items() if np.isfinite(values).any()}
    figure, row_of_axes = panels(len(columns), 0.7 + 0.25 * len(rows), sharey=True)
    for axes, (score, values) in zip(row_of_axes, columns.items(), strict=True):
        bars = axes.barh(range(len(rows)), np.nan_to_num(values), 0.6)
        axes.bar_label(bars, [f"{x:#.3g}".replace("nan", "") for x in values], padding=3)
        axes.set(title=_SCORES[score], ylim=(len(rows) - 0.5, -0.5), xticks=[], xmargin=0.4)
        axes.grid(False)
        axes.spines.bottom.set_visible(False)
    row_of_axes[0].set_yticks(range(len(rows)), list(map(name, rows)))
    return figure


def as_svg(figure: Figure) -> str:
    content = io.StringIO()
    figure.savefig(
        content,
        format="svg",
        dpi=130,
        metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]),
    )
    return content.getvalue()[content.getvalue().index("<svg") :]
