"""The report of a workflow's run: a summary, and then a section for each stage."""

from ritz.pipeline.report.page import Exhibit, Section, render, render_section
from ritz.pipeline.report.stores import store_section
from ritz.pipeline.workflow.records import Record
from ritz.pipeline.workflow.running import Outcome
from ritz.pipeline.workflow.stages import Stage
from ritz.storage.display import format_bytes
from ritz.storage.errors import RitzError
from ritz.storage.folders import folder_at

_SHOWN_ROWS = 30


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
    summary = Section("The run", exhibits=[Exhibit("stages", caption, rows)])
    sections = {summary.title: render_section(summary)}
    sections |= {name: _rendered(stages[name], outcome) for name, outcome in outcomes.items()}
    target = folder_at(path)
    target.parent.write(target.name, render(title, sections))


def _rendered(stage: Stage, outcome: Outcome) -> str:
    """Drawing takes seconds, so the record keeps the section until the stage runs again."""
    if outcome.error:
        return render_section(_section(stage, outcome))
    record = Record.of(stage)
    if record.section is None:
        record.section = render_section(_section(stage, outcome))
        record.save(stage)
    return record.section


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
            from ritz.pipeline.report.drawing import score_chart, styled

            with styled():
                section.exhibits.append(Exhibit("compared", "", score_chart(outcome.rows)))
    section.facts |= {"seconds": outcome.seconds, "peak_memory": outcome.peak_memory}
    return section
