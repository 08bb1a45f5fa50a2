"""The `ritz run` and `ritz report` commands."""

from contextlib import nullcontext
from typing import Any

import ritz
from ritz.pipeline.cli.options import add_command, add_output, add_resources
from ritz.pipeline.cli.output import Shown, as_text
from ritz.storage.errors import InputError

_SHOWN_ROWS = 10


def add_commands(commands: Any) -> None:
    run = add_command(commands, _run, "run", "run a workflow", "WORKFLOW", "a YAML file of stages")
    run.add_argument("--dry-run", action="store_true", help="check it, and print the plan")
    run.add_argument("--overwrite", action="store_true", help="also replace others' outputs")
    run.add_argument("--performance-report", metavar="FILE", help="save Dask's, of a cluster")
    add_resources(run)

    summary = "write a store's figures as one HTML page"
    report = add_command(commands, _report, "report", summary, "STORE", "a store of any kind")
    add_output(report, "the page to write (default: report.html)", required=False)


def _run(
    source: str, dry_run: bool = False, performance_report: str | None = None, **options: Any
) -> Any:
    workflow = ritz.Workflow(source, **options)
    if dry_run:
        return workflow.plan()
    with _profiled(performance_report) if performance_report else nullcontext():
        outcomes = workflow.run().values()
    stages = [
        {"stage": one.name, "status": one.status, "seconds": one.seconds, "output": one.path}
        for one in outcomes
    ]
    tables = [f"{one.name}\n{as_text(one.rows[:_SHOWN_ROWS])}" for one in outcomes if one.rows]
    text = "\n\n".join([as_text(stages), *tables, f"report: {workflow.report_path}"])
    return Shown({"stages": stages, "report": workflow.report_path}, text)


def _profiled(path: str) -> Any:
    from ritz.tasks.execution.team import active_client

    if not active_client():
        raise InputError("Dask makes its performance report on a cluster; add --cluster")
    import distributed

    return distributed.performance_report(path, mode="inline")


def _report(source: str, out: str = "report.html", **options: Any) -> dict[str, Any]:
    ritz.report(source, out, **options)
    return {"path": out}
