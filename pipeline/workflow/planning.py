"""What a run would do, and the memory that it would take."""

import math
from contextlib import suppress
from typing import Any

from dask.delayed import Delayed

from ritz.pipeline.stores import existing_matrix
from ritz.pipeline.workflow.records import Record
from ritz.pipeline.workflow.sharing import Shares
from ritz.pipeline.workflow.stages import Stage
from ritz.storage.display import format_bytes
from ritz.storage.errors import RitzError
from ritz.storage.matrices.ingest import PARTITION_ENTRIES
from ritz.storage.readers import read_source
from ritz.tasks.execution.memory import SMALLEST_BUDGET
from ritz.tasks.svd.plan import Size, least_budget


def plan_rows(stages: dict[str, Stage], shares: Shares) -> list[dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {}
    for name, stage in stages.items():
        runs = any(rows[other]["action"] == "run" for other in stage.after) or _has_changed(stage)
        needed = _needed(stage, stages)
        given = shares.budget(1 if needed <= shares.budget(1) else shares.slots)
        rows[name] = {
            "stage": name,
            "task": stage.task,
            "after": ", ".join(stage.after),
            "action": "run" if runs else "skip",
            "least memory": format_bytes(needed),
            "budget": format_bytes(given) + ", too little" * (given < needed),
            "output": stage.output.url,
        }
    return list(rows.values())


def _has_changed(stage: Stage) -> bool:
    if any(isinstance(value, Delayed) for value in stage.options.values()):
        return True
    record = Record.of(stage)
    return record.output is None or not record.is_current(
        stage, record.renewed(stage, stage.options)
    )


def _needed(stage: Stage, stages: dict[str, Stage]) -> int:
    """Only an SVD's needs can be known before the input is read, and only from a declared shape."""
    if stage.task == "svd":
        source = next(
            (stages[other] for other in stage.after if stages[other].task == "ingest"), stage
        ).options["input"]
        with suppress(RitzError, OSError):
            if isinstance(source, str):
                shape = getattr(existing_matrix(source) or read_source(source), "shape", (0, 0))
                size = Size(min(shape), 0, 10 * PARTITION_ENTRIES)
                return max(least_budget(size, math.ceil(stage.options["k"])), SMALLEST_BUDGET)
    return SMALLEST_BUDGET
