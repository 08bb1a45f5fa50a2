"""The exhibits of an SVD, or of a streaming estimate of one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ritz.pipeline.report.drawing import COLOURS, panels
from ritz.pipeline.report.page import Exhibit
from ritz.pipeline.result import SVD
from ritz.storage.sources import Array


def exhibits(result: Any) -> Iterator[Exhibit]:
    if isinstance(result, SVD):
        yield _spectrum(result.s, result.shares)
        yield _convergence(result)
    else:
        figure, (axes,) = panels()
        _draw_values(axes, result.singular_values_)
        yield Exhibit("spectrum", "As estimated from the rows so far.", figure)


def _draw_values(axes: Any, values: Array) -> None:
    axes.plot(np.arange(1, len(values) + 1), values, _style(values), markersize=3)
    axes.set(title="Singular values", xlabel="component", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _spectrum(values: Array, shares: Array) -> Exhibit:
    figure, (left, right) = panels(2)
    _draw_values(left, values)
    right.plot(np.arange(1, len(values) + 1), shares.cumsum(), _style(values), markersize=3)
    right.set(title="Share of the energy", xlabel="components kept", ylim=(0, None))
    right.yaxis.set_major_formatter(PercentFormatter(1))
    right.xaxis.set_major_locator(MaxNLocator(integer=True))
    caption = f"These {len(values)} components hold {shares.sum():.1%} of the squared entries."
    return Exhibit("spectrum", caption, figure)


def _convergence(result: SVD) -> Exhibit:
    report, values = result.report, result.s
    figure, (left, right) = panels(2, sharey=True)
    relative = report.residuals / np.where(values, values, np.nan)
    left.plot(
        list(report.history), list(report.history.values()), _style(report.history), markersize=3
    )
    left.set(title="Worst residual / σ", xlabel="pass", xlim=(0, None))
    right.plot(np.arange(1, result.k + 1), relative, "o", markersize=3)
    right.set(title="Measured residual / σ", xlabel="component")
    for axes in (left, right):
        axes.axhline(report.tol, color=COLOURS[3], linestyle="--", linewidth=1, label="tol")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    left.set_yscale("log", nonpositive="mask")
    left.legend()
    caption = f"The result {'meets' if report.converged else 'misses'} the contract at this tol."
    return Exhibit("convergence", caption, figure)


def _style(points: Any) -> str:
    return "o-" if len(points) <= 60 else "-"
