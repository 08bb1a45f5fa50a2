"""The report of a workflow's run: a summary, and then a section for each stage."""

from typing import Any

from ritz.pipeline.report.page import Exhibit, Section, render
from ritz.pipeline.report.stores import store_section
from ritz.pipeline.workflow.running import Outcome
from ritz.pipeline.workflow.stages import Stage
from ritz.storage.display import format_bytes
from ritz.storage.errors import RitzError
from ritz.storage.folders import folder_at

_SHOWN_ROWS = 30
_SCORES = ("map", "ndcg", "precision", "recall", "f", "rmse", "mae", "seconds")


def write_workflow_report(
    title: str, stages: dict[str, Stage], outcomes: dict[str, Outcome], path: str
) -> None:
    rows = [
        {
            "stage": name,
            "task": stages[name].task,
            "after": list(stages[name].after),
            "status": outcome.status,
            "seconds": outcome.seconds,
            "peak memory": outcome.peak_memory and format_bytes(outcome.peak_memory),
            "output": None if outcome.error else stages[name].output.name,
        }
        for name, outcome in outcomes.items()
    ]
    caption = "A skipped stage shows its last run. A peak is that of the busiest process so far."
    sections = [Section("Run", exhibits=[Exhibit("stages", caption, rows)])]
    sections += [_section(stages[name], outcome) for name, outcome in outcomes.items()]
    target = folder_at(path)
    target.parent.write(target.name, render(title, sections))


def _section(stage: Stage, outcome: Outcome) -> Section:
    # A page gets passed on, so it names files without their folders.
    settings = {
        key: value
        if key not in stage.files
        else folder_at(value).name
        if isinstance(value, str)
        else "in memory"
        for key, value in stage.options.items()
    }
    section = Section(stage.name, stage.task, settings, error=outcome.error)
    if outcome.error:
        return section
    if stage.command.makes:
        try:
            stored = store_section(outcome.path)
            section.facts, section.exhibits = settings | stored.facts, stored.exhibits
        except (RitzError, OSError) as error:
            section.error = str(error)
    else:
        caption = (
            f"The first rows of {stage.output.name}." if outcome.rows else "Nothing was found."
        )
        section.exhibits = [Exhibit("result", caption, outcome.rows[:_SHOWN_ROWS])]
        if stage.task in ("evaluate", "compare") and outcome.rows[1:]:
            section.exhibits.append(_scores(outcome.rows))
    section.facts |= {"seconds": outcome.seconds, "peak_memory": outcome.peak_memory}
    return section


def _scores(rows: list[dict[str, Any]]) -> Exhibit:
    from ritz.pipeline.report.drawing import panels, styled

    def name(row: dict[str, Any]) -> str:
        parts = [
            row.get("method"),
            row.get("mode"),
            row.get("measure"),
            row.get("k") and f"k={row['k']:g}",
        ]
        return ", ".join(filter(None, [*parts, "unweighted" * (row.get("weighted") is False)]))

    scores = [score for score in _SCORES if any(row.get(score) is not None for row in rows)]
    with styled():
        figure, row_of_axes = panels(len(scores), 0.9 + 0.22 * len(rows), sharey=True)
        for axes, score in zip(row_of_axes, scores, strict=True):
            values = [float("nan") if row[score] is None else row[score] for row in rows]
            axes.plot(values, range(len(rows)), "o")
            axes.set(title=score, ylim=(len(rows) - 0.5, -0.5))
            axes.locator_params("x", nbins=3)
        row_of_axes[0].set_yticks(range(len(rows)), list(map(name, rows)))
    return Exhibit("compared", "", figure)
