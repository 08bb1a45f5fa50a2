"""The dashboard's page /convergence. The scheduler imports this for its `routes`."""

import asyncio
from functools import cache
from typing import Any

from distributed.http.utils import RequestHandler

from ritz.tasks.execution.events import TOPIC

_FIGURES = {"residual": ("Worst residual", "pass", "log"), "rmse": ("RMSE", "epoch", "linear")}
_COLOURS = ("#2a6fbb", "#e07b22", "#3a9a4b", "#c8403f", "#8465b5", "#8c6d4f", "#d070b0", "#6b7280")


def curves(events: list[dict[str, Any]], figure: str) -> dict[str, list[Any]]:
    """A line for each job. A job whose steps start over has begun another run."""
    lines: dict[str, list[tuple[int, float]]] = {}
    for event in events:
        if 0 <= event["figures"].get(figure, -1) < float("inf"):
            points = lines.setdefault(event["job"], [])
            if points and event["step"] <= points[-1][0]:
                points.clear()
            points.append((event["step"], event["figures"][figure]))
    lines = {job: points for job, points in lines.items() if points[1:]}
    return {
        "job": list(lines),
        "steps": [[step for step, _ in points] for points in lines.values()],
        "values": [[value for _, value in points] for points in lines.values()],
        "colour": [_COLOURS[at % len(_COLOURS)] for at in range(len(lines))],
    }


class _Curves(RequestHandler):
    def get(self, figure: str) -> None:
        self.write(curves([event for _, event in self.server.get_events(TOPIC)], figure))


class _Page(RequestHandler):
    async def get(self) -> None:
        self.write(await asyncio.to_thread(_page))  # The scheduler must not wait for Bokeh.


@cache
def _page() -> str:
    from bokeh.embed import file_html
    from bokeh.layouts import row
    from bokeh.models import AjaxDataSource
    from bokeh.plotting import figure
    from bokeh.resources import INLINE

    plots: list[Any] = []
    for name, (title, unit, scale) in _FIGURES.items():
        source = AjaxDataSource(
            data_url=f"convergence/{name}.json", polling_interval=500, method="GET"
        )
        source.data, source.name = curves([], name), name
        axes: dict[str, Any] = {"x_axis_label": unit, "y_axis_type": scale}
        plot = figure(
            title=f"{title} by {unit}", sizing_mode="stretch_both", toolbar_location=None, **axes
        )
        plot.multi_line(
            "steps", "values", source=source, color="colour", line_width=2, legend_field="job"
        )
        plots.append(plot)
    return file_html(
        row(plots, sizing_mode="stretch_both", margin=24, spacing=24), INLINE, "ritz: convergence"
    )


routes: list[tuple[str, type, dict[str, Any]]] = [
    (r"/convergence", _Page, {}),
    (r"/convergence/(\w+)\.json", _Curves, {}),
]
