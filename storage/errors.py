"""Errors that a user can act on. Each message names the cause and the remedy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any


class RitzError(Exception):
    """The base of every error that ritz raises on purpose."""


class InputError(RitzError, ValueError):
    """The data or a setting cannot be used."""


class StoreError(RitzError):
    """A store is damaged, busy, out of reach, or not the kind that was asked for."""


class MemoryBudgetError(RitzError, MemoryError):
    """The job cannot be done within `memory`."""


class ConvergenceError(RitzError, RuntimeError):
    """The solver could not reach the accuracy that was asked for."""


class ClusterError(RitzError):
    """The cluster cannot be started, reached or used."""


class WorkflowError(RitzError):
    """Some stages failed. `outcomes` says how each stage ended."""

    def __init__(self, message: str, outcomes: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.outcomes = outcomes or {}


class UnknownWordsWarning(UserWarning):
    """Some words of a query or a seed list were left out. `words` has them."""

    def __init__(self, message: str, words: list[str] | None = None) -> None:
        super().__init__(message)
        self.words = words or []


class UnknownIdsWarning(UserWarning):
    """Some users or items are not in the model, so their answers rest on biases alone."""


def explained(error: BaseException) -> str:
    """One line for a user, in place of a traceback."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, RitzError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; give a --memory that this machine can really spare"
    return f"{type(error).__name__}: {error}"


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Begin the message of any InputError with `place`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error.__cause__


def listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + ", ..." * (len(names) > most)
