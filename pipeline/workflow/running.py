"""One stage, as the function behind its graph node."""

import logging
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import ritz
from ritz.pipeline.workflow.records import Record, output_identity
from ritz.pipeline.workflow.sharing import Shares, driving
from ritz.pipeline.workflow.stages import Stage
from ritz.storage.errors import MemoryBudgetError, WorkflowError, explained
from ritz.storage.exporters.spreadsheets import read_csv, write_csv
from ritz.storage.usage import peak_memory
from ritz.tasks.execution import events
from ritz.tasks.execution.team import active_client

logger = logging.getLogger("ritz")

_KEPT_ROWS = 200


@dataclass(frozen=True)
class Outcome:
    """How a stage ended. It serves as the path of its output."""

    name: str
    path: str
    status: str
    """ "ran", "skipped" as unchanged, "failed", or "blocked" by a failed stage."""
    seconds: float | None = None
    peak_memory: int | None = None
    """Bytes, of the busiest process so far."""
    rows: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """The first rows of a table."""
    error: str | None = None

    def __fspath__(self) -> str:
        return self.path

    def open(self) -> Any:
        """The store, opened, or the table as a DataFrame."""
        if self.path.endswith(".zarr"):
            return ritz.open(self.path)
        return read_csv(self.path, like=self.rows)

    def checked(self) -> "Outcome":
        if self.error:
            raise WorkflowError(
                f"the stage `{self.name}` {self.status}: {self.error}", {self.name: self}
            )
        return self


@dataclass(frozen=True)
class Node:
    stage: Stage
    scratch: str | None
    overwrite: bool

    def __call__(self, shares: Shares, earlier: list[Outcome], lazy: dict[str, Any]) -> Outcome:
        """It never raises, since that would cancel the stages beside it."""
        stage = self.stage
        outcome = Outcome(stage.name, stage.output.url, "ran")
        if failed := next((one for one in earlier if one.error), None):
            return replace(outcome, status="blocked", error=f"it needs the stage `{failed.name}`")
        try:
            options = stage.options | lazy
            before = Record.of(stage)
            record = before.renewed(stage, options)
            if before.is_current(stage, record):
                if record.contents != before.contents:  # Touched or moved: spare the next reading.
                    replace(before, contents=record.contents).save(stage)
                return replace(outcome, status="skipped", **before.figures)
            self.refuse_foreign_output(before)
            replace(before, writing=True).save(stage)
            try:
                record.figures = self._in_turn(shares, options)
            except Exception:
                before.save(stage)  # A failed command leaves the earlier output as it was.
                raise
            record.output = output_identity(stage)
            record.save(stage)
        except Exception as error:
            logger.debug("the stage %s failed", stage.name, exc_info=True)
            return replace(outcome, status="failed", error=explained(error))
        return replace(outcome, **record.figures)

    def refuse_foreign_output(self, record: Record) -> None:
        if not (self.overwrite or record.owns(self.stage)):
            raise FileExistsError(
                f"{self.stage.output} was not written by the stage `{self.stage.name}`, or has "
                "been changed since; move it, or pass --overwrite (overwrite=True) to replace it"
            )

    def _in_turn(self, shares: Shares, options: dict[str, Any]) -> dict[str, Any]:
        with driving(), ExitStack() as named:
            named.callback(events.stage.reset, events.stage.set(self.stage.name))
            if active_client():
                import distributed

                named.enter_context(distributed.span(self.stage.name))
            try:
                with shares.holding(1) as memory:
                    return self._work(options, memory)
            except MemoryBudgetError:
                if shares.slots == 1:
                    raise
            with shares.holding(shares.slots) as memory:
                return self._work(options, memory)

    def _work(self, options: dict[str, Any], memory: int) -> dict[str, Any]:
        stage, started = self.stage, time.perf_counter()
        rows: list[dict[str, Any]] = []
        resources = {"memory": memory, "scratch": self.scratch or stage.output.parent.url}
        keywords = stage.command.keywords(options) | resources
        if stage.command.makes:
            stage.command.function(**keywords, out=stage.output.url, overwrite=True)
        else:
            found = stage.command.function(**keywords)
            rows = [found] if isinstance(found, dict) else found
            write_csv(stage.output, rows)
        client = active_client()
        peak = max([peak_memory(), *(client.run(peak_memory).values() if client else ())])
        seconds = time.perf_counter() - started
        return {"seconds": seconds, "peak_memory": peak, "rows": rows[:_KEPT_ROWS]}
