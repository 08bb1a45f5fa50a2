"""Running a trainer's epochs, with checkpoints to go on from if the driver or a worker dies."""

import copy
import logging
from collections.abc import Callable
from functools import partial

from ritz.storage.errors import ClusterError, ConvergenceError
from ritz.storage.progress import progress
from ritz.tasks.cf.trainer import Figures, Trainer, WorkLost
from ritz.tasks.execution import events
from ritz.tasks.execution.journal import Journal, State

logger = logging.getLogger("ritz")

_MOST_LOSSES = 5


def train(trainer: Trainer, journal: Journal, watch: Callable[[Trainer], Figures]) -> int:
    """Return how many epochs a checkpoint spared.

    The state's "history" gets each epoch's figures, with those of `watch`.
    """
    state = trainer.state
    state |= journal.load(into=state) or {"history": []}
    if resumed_after := len(state["history"]):
        logger.warning("resuming from the checkpoint after epoch %d", resumed_after)
    with progress("cf", "passes", trainer.epochs) as advance:
        advance(resumed_after, "")
        for _ in range(_MOST_LOSSES):
            safe = _snapshot(trainer)
            try:
                while len(state["history"]) < trainer.epochs and not state["finished"]:
                    advance(1, f"RMSE {_run_epoch(trainer, watch)['rmse']:.4f}")
                    if journal.due():
                        journal.save(partial(_gathered, trainer))
                        safe = _snapshot(trainer)
                trainer.gather()
                return resumed_after
            except ConvergenceError:  # Going on from a checkpoint would end here again.
                journal.discard()
                raise
            except WorkLost:
                state |= safe
                logger.warning("a worker was lost; going back to epoch %d", len(state["history"]))
    raise ClusterError("workers keep leaving during training; see their logs, or lower `memory`")


def _run_epoch(trainer: Trainer, watch: Callable[[Trainer], Figures]) -> Figures:
    """Its figures, on the ratings' own scale."""
    history = trainer.state["history"]
    figures = trainer.step(len(history))
    figures = watch(trainer) | figures
    figures = {name: float(value * trainer.layout.scale) for name, value in figures.items()}
    history.append({"epoch": len(history) + 1} | figures)
    events.record("cf", step=len(history), **figures)
    return figures


def _gathered(trainer: Trainer) -> State:
    trainer.gather()
    return trainer.state


def _snapshot(trainer: Trainer) -> State:
    """While workers hold the users' vectors, the driver's stay as they were last gathered."""
    risked = trainer.state.keys() - {"users"} if trainer.resident else ()
    return {name: copy.copy(trainer.state[name]) for name in risked}
