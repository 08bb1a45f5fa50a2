"""The command behind each task. Its parser says which options a stage has, and of what type."""

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from dask.delayed import Delayed

from ritz.pipeline.cli import build_parser
from ritz.storage.errors import InputError

_OF_THE_RUN = {"help", "json", "out", "overwrite", "cluster", "memory", "scratch"}
_PATHS = {"FILE", "MATRIX", "DOCUMENTS", "RATINGS", "MODEL", "QUERIES", "JUDGEMENTS", "TEST"}
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    makes: str | None = None
    """The kind of store that it writes; None for a table."""
    takes: str | None = None
    """The kind of model that it reads."""

    @property
    def function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = _parser(self.words).get_default("run")
        return function

    @cached_property
    def options(self) -> dict[str, argparse.Action]:
        """By key. The command's first operand is `model` or `input`, and any second `input`."""
        found = {}
        for action in _parser(self.words)._actions:
            flag = action.option_strings[-1] if action.option_strings else action.dest
            if action.dest == "source":
                flag = "model" if self.takes else "input"
            if action.dest not in _OF_THE_RUN:
                found[flag.lstrip("-").replace("-", "_")] = action
        return found

    def __reduce__(self) -> tuple[Any, ...]:
        return Command, (self.words, self.makes, self.takes)

    def names_file(self, key: str, value: Any) -> bool:
        """Options like `english|none|FILE` name a file unless they give one of the words."""
        *words, last = str(self.options[key].metavar).split("|")
        if words == ["SHARE"] and not isinstance(self.converted(key, value), str | os.PathLike):
            return False
        return last in _PATHS and not (isinstance(value, str) and value.lower() in words)

    def converted(self, key: str, value: Any) -> Any:
        """A value from a file, which is text or a list of texts, as the command line reads it."""
        action, listed = self.options[key], isinstance(value, list | tuple)
        if isinstance(value, Delayed):
            return value
        if action.nargs in ("+", "*") or isinstance(action, argparse._AppendAction):
            if listed and not value:
                raise InputError(f"`{key}` is empty; give at least one value")
            return [_scalar(key, action, one) for one in (value if listed else [value])]
        if listed and key == "stop_words":
            return value
        if listed or isinstance(value, dict):
            raise InputError(f"`{key}` takes one value")
        return _scalar(key, action, value)

    def keywords(self, options: dict[str, Any]) -> dict[str, Any]:
        """The arguments for `function`."""
        found = {}
        for key, value in options.items():
            action = self.options[key]
            if action.nargs != 0:
                found[action.dest] = value
            elif value:
                found[action.dest] = action.const
        return found


TASKS = {
    "ingest": [Command(("ingest",), makes="matrix")],
    "svd": [Command(("svd",), makes="svd")],
    "lsa": [Command(("lsa", "fit"), makes="lsa")],
    "search": [Command(("lsa", "search"), takes="lsa")],
    "expand": [Command(("lsa", "expand"), takes="lsa")],
    "cf": [Command(("cf", "fit"), makes="recommender")],
    "recommend": [Command(("cf", "recommend"), takes="recommender")],
    "evaluate": [
        Command(("lsa", "evaluate"), takes="lsa"),
        Command(("cf", "evaluate"), takes="recommender"),
    ],
    "compare": [Command(("cf", "compare"))],
}


def _scalar(key: str, action: argparse.Action, value: Any) -> Any:
    if not isinstance(value, str):  # From Python, and checked by the command.
        return value
    if action.nargs == 0:
        if value.lower() not in _TRUTH:
            raise InputError(f"`{key}` must be true or false, not {value!r}")
        return _TRUTH[value.lower()]
    try:
        return action.type(value) if callable(action.type) else value
    except (ValueError, argparse.ArgumentTypeError):
        wanted = "a whole number" if action.type is int else "a number"
        raise InputError(f"`{key}` must be {wanted}, not {value!r}") from None


@cache
def _parser(words: tuple[str, ...]) -> argparse.ArgumentParser:
    if not words:
        return build_parser()
    actions = _parser(words[:-1])._actions
    choices = next(a.choices for a in actions if isinstance(a, argparse._SubParsersAction))
    parser: argparse.ArgumentParser = choices[words[-1]]
    return parser
