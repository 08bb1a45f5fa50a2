"""Figures of a run in progress, sent to the cluster's scheduler for its dashboard."""

import time
from contextvars import ContextVar

from ritz.tasks.execution.team import active_client

TOPIC = "ritz"

stage: ContextVar[str | None] = ContextVar("stage", default=None)
"""The workflow stage that this thread is running."""


def record(job: str, step: int, **figures: float) -> None:
    if client := active_client():
        values = {name: float(value) for name, value in figures.items()}
        event = {"job": stage.get() or job, "step": int(step), "time": time.time()}
        client.log_event(TOPIC, event | {"figures": values})
