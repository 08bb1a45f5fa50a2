"""From a description to checked stages, in an order in which they can run."""

import difflib
import graphlib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ritz.pipeline.workflow.commands import TASKS, Command
from ritz.pipeline.workflow.document import fault
from ritz.storage.errors import RitzError
from ritz.storage.folders import Folder, folder_at
from ritz.storage.readers.locations import locate
from ritz.storage.store import open_store

_NAME = re.compile(r"\w[\w-]{0,99}")
_SOURCES = ("input", "model", "warm_start")
"""The keys that may name a stage."""


@dataclass(frozen=True)
class Stage:
    name: str
    task: str
    command: Command
    options: dict[str, Any]
    """By key, with paths made absolute, and another stage's name turned into its output."""
    files: tuple[str, ...]
    """The keys whose values are read."""
    after: tuple[str, ...]
    output: Folder


def known_keys(given: Any, valid: Iterable[str], owner: str, what: str) -> dict[str, Any]:
    """Keys in any case, with - or _, mapped to their own spelling, which knows its place."""
    if not isinstance(given, Mapping):
        raise fault(owner, f"{what} must hold keys and values; see docs/workflows.md")
    found: dict[str, Any] = {}
    for key in given:
        name = re.sub("[- ]", "_", str(key).lower())
        if name in found:
            raise fault(key, f"{what} has `{name}` twice")
        if name not in valid:
            raise fault(
                key, f"{what} has the unknown key `{key}`; did you mean `{_nearest(name, valid)}`?"
            )
        found[name] = key
    return {name: key for name, key in found.items() if given[key] is not None}


def resolved(base: Folder, path: Any) -> str:
    text = os.path.expanduser(path)
    return text if "://" in text else folder_at(os.path.join(base.url, text)).url


def checked_stages(
    described: Mapping[str, Any], base: Folder, output: Folder, seed: Any
) -> dict[str, Stage]:
    everything = {"task"}.union(*(one.options for some in TASKS.values() for one in some))
    needs, seen = {}, set()
    for name, options in described.items():
        if not _NAME.fullmatch(str(name)) or name.lower() in seen:
            raise fault(
                name,
                f"`{name}` will not do as a stage's name: it names a file, so use letters, "
                "digits, - and _, and more than case to tell it from the others",
            )
        seen.add(name.lower())
        keys = _keys(name, options, everything)
        sources = (options[keys[key]] for key in _SOURCES if key in keys)
        needs[name] = [one for one in sources if isinstance(one, str) and one in described]
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        first = next(name for name in described if name == cycle[0])
        raise fault(
            first,
            f"the stages form a cycle: {' needs '.join(cycle)}. "
            f"For a file with a stage's name, write ./{first}",
        ) from None
    stages: dict[str, Stage] = {}
    for name in sorted(described, key=order.index):
        stages[str(name)] = _Checker(name, described, stages, base).stage(everything, output, seed)
    return stages


def _keys(name: str, options: Any, everything: set[str]) -> dict[str, Any]:
    """A misspelt key is matched against the keys of the stage's own task, where that is known."""
    task = (
        next((v for k, v in options.items() if k.lower() == "task"), None)
        if isinstance(options, Mapping)
        else None
    )
    commands = TASKS.get(str(task).lower())
    valid = {"task"}.union(*(one.options for one in commands)) if commands else everything
    return known_keys(options, valid, name, f"the stage `{name}`")


@dataclass
class _Checker:
    name: str
    described: Mapping[str, Any]
    earlier: dict[str, Stage]
    base: Folder

    def stage(self, everything: set[str], output: Folder, seed: Any) -> Stage:
        name, given = self.name, self.described[self.name]
        keys = _keys(name, given, everything)
        task = str(given[keys["task"]]).lower() if "task" in keys else ""
        if task not in TASKS:
            hint = (
                f"did you mean `{_nearest(task, TASKS)}`?"
                if task
                else f"choose from {', '.join(TASKS)}"
            )
            raise fault(keys.get("task", name), f"the stage `{name}` has no known `task`; {hint}")
        command = self._command(task, keys)
        known_keys(given, {"task", *command.options}, name, f"the stage `{name}`")
        del keys["task"]
        for key, action in command.options.items():
            if action.required and action.nargs != "*" and key not in keys:
                raise fault(name, f"the stage `{name}` needs `{key}`: {action.help or task}")
        options: dict[str, Any] = {} if seed is None else {"seed": seed}
        files, after, place = [], [], name
        try:
            for key, place in keys.items():
                options[key] = value = command.converted(key, given[place])
                if key in _SOURCES and isinstance(value, str) and value in self.earlier:
                    options[key] = self._output_of(value, key, task)
                    after.append(str(value))
                elif not command.names_file(key, value):
                    continue
                elif isinstance(value, str | os.PathLike):
                    options[key] = self._existing(value)
                files.append(key)
            place = name
            command.check(options)
        except (RitzError, OSError) as error:
            raise fault(place, f"in the stage `{name}`, {error}") from None
        target = output / f"{name}.{'zarr' if command.makes else 'csv'}"
        return Stage(str(name), task, command, options, tuple(files), tuple(after), target)

    def _command(self, task: str, keys: dict[str, Any]) -> Command:
        commands = TASKS[task]
        if not commands[0].takes or "model" not in keys:
            return commands[0]
        model = self.described[self.name][keys["model"]]
        if not isinstance(model, str | os.PathLike):  # Lazy, so only the other keys can tell.
            return next(
                (one for one in commands if keys.keys() - {"task"} <= one.options.keys()),
                commands[0],
            )
        try:
            kind = (
                self.earlier[str(model)].command.makes
                if model in self.earlier
                else open_store(self._existing(model)).kind
            )
        except (RitzError, OSError) as error:
            raise fault(keys["model"], f"in the stage `{self.name}`, {error}") from None
        for command in commands:
            if command.takes == kind:
                return command
        wanted = " or ".join(str(command.takes) for command in commands)
        raise fault(
            keys["model"],
            f"`{task}` needs a model of the kind {wanted}, "
            f"and `{model}` is of the kind {kind or 'table'}",
        )

    def _output_of(self, other: str, key: str, task: str) -> str:
        stage = self.earlier[other]
        if key == "input" and stage.command.makes not in ("matrix", None):
            raise RitzError(
                f"`{other}` makes no input for `{task}`: it is of the kind {stage.command.makes}"
            )
        return stage.output.url

    def _existing(self, path: Any) -> str:
        found = resolved(self.base, path)
        try:
            locate(found)
        except FileNotFoundError as error:
            similar = difflib.get_close_matches(os.fspath(path), list(self.described), 1)
            hint = (
                f"; did you mean the stage `{similar[0]}`?"
                if similar and similar[0] != self.name
                else ""
            )
            raise FileNotFoundError(f"{error}{hint}") from None
        return found


def _nearest(name: str, valid: Iterable[str]) -> str:
    return difflib.get_close_matches(name, sorted(valid), 1, 0)[0]
