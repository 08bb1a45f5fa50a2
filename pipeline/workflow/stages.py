"""From a description to checked stages, in an order in which they can run."""

import difflib
import graphlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ritz.pipeline.workflow.checks import check_option, check_options
from ritz.pipeline.workflow.commands import TASKS, Command
from ritz.pipeline.workflow.document import Key, fault
from ritz.storage.errors import InputError, RitzError
from ritz.storage.folders import Folder, folder_at
from ritz.storage.readers.files.locations import locate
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
    files: list[str]
    """The keys whose values are read."""
    after: list[str]
    output: Folder


def known_keys(given: Any, valid: Iterable[str] | None, owner: str, what: str) -> dict[str, Any]:
    """Keys in any case, with - or _, mapped to their own spelling, which knows its place."""
    if not isinstance(given, Mapping):
        raise fault(owner, f"{what} must hold keys and values; see docs/workflows.md")
    found: dict[str, Any] = {}
    for key in given:
        name = re.sub("[- ]", "_", str(key).lower())
        if name in found:
            raise fault(key, f"{what} has `{name}` twice")
        if valid and name not in valid:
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
    drafts, stages = dict[str, _Draft](), dict[str, Stage]()
    for name, given in described.items():
        if not _NAME.fullmatch(str(name)) or name.lower() in map(str.lower, drafts):
            raise fault(
                name,
                f"`{name}` will not do as a stage's name: it names a file, so use letters, "
                "digits, - and _, and more than case to tell it from the others",
            )
        drafts[name] = _Draft(name, given, list(described), stages, base)
    needs = {name: draft.needs() for name, draft in drafts.items()}
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise fault(
            drafts[cycle[0]].name,
            f"the stages form a cycle: {' needs '.join(cycle)}. "
            f"For a file with a stage's name, write ./{cycle[0]}",
        ) from None
    for name in order:
        stages[str(name)] = drafts[name].checked(output, seed)
    return stages


class _Draft:
    """A stage whose task and keys are known to be valid."""

    def __init__(
        self, name: str, given: Any, names: list[str], earlier: dict[str, Stage], base: Folder
    ) -> None:
        self.name, self._names, self._earlier, self._base = name, names, earlier, base
        self._about = f"the stage `{name}`"
        keys = known_keys(given, None, name, self._about)
        self._task = str(given[keys["task"]]).lower() if "task" in keys else ""
        if self._task not in TASKS:
            hint = f"did you mean `{_nearest(self._task, TASKS)}`?"
            hint = hint if self._task else f"choose from {', '.join(TASKS)}"
            raise fault(keys.get("task", name), f"{self._about} has no known `task`; {hint}")
        valid = {"task"}.union(*(command.options for command in TASKS[self._task]))
        self._keys = known_keys(given, valid, name, self._about)
        del self._keys["task"]
        self._values = {key: given[place] for key, place in self._keys.items()}

    def needs(self) -> list[str]:
        return [self._values[key] for key in self._values if self._names_stage(key)]

    def checked(self, output: Folder, seed: Any) -> Stage:
        with self._blaming("model"):
            command = self._command()
        known_keys(dict.fromkeys(self._keys.values()), command.options, self.name, self._about)
        for key, action in command.options.items():
            if action.required and action.nargs != "*" and key not in self._values:
                raise fault(self.name, f"{self._about} needs `{key}`")
        options: dict[str, Any] = {} if seed is None else {"seed": seed}
        files = []
        for key, value in self._values.items():
            with self._blaming(key):
                if key in _SOURCES or command.names_file(key, value):
                    files.append(key)
                if self._names_stage(key):
                    options[key] = self._output_of(value, key)
                elif key in files and isinstance(value, str | os.PathLike):
                    options[key] = self._existing(value)
                else:
                    in_memory = key in files and not isinstance(self.name, Key)
                    options[key] = value if in_memory else command.converted(key, value)
                check_option(key, options[key])
        with self._blaming(""):
            check_options(command, options)
        target, after = output / f"{self.name}.{'zarr' if command.makes else 'csv'}", self.needs()
        return Stage(str(self.name), self._task, command, options, files, after, target)

    @contextmanager
    def _blaming(self, key: str) -> Iterator[None]:
        try:
            yield
        except (RitzError, OSError) as error:
            raise fault(self._keys.get(key, self.name), f"in {self._about}, {error}") from None

    def _names_stage(self, key: str) -> bool:
        value = self._values[key]
        return key in _SOURCES and isinstance(value, str) and value in self._names

    def _command(self) -> Command:
        commands, model = TASKS[self._task], self._values.get("model")
        if not isinstance(model, str | os.PathLike):  # None, or lazy: only the keys can tell.
            fitting = (one for one in commands if self._keys.keys() <= one.options.keys())
            return next(fitting, commands[0])
        if self._names_stage("model"):
            kind = self._earlier[str(model)].command.makes
        else:
            kind = open_store(self._existing(model)).kind
        for command in commands:
            if command.takes == kind:
                return command
        wanted = " or ".join(str(command.takes) for command in commands)
        raise InputError(
            f"`{self._task}` needs a model of the kind {wanted}, "
            f"and `{model}` is of the kind {kind or 'table'}"
        )

    def _output_of(self, other: str, key: str) -> str:
        stage = self._earlier[other]
        if key == "input" and stage.command.makes not in ("matrix", None):
            raise InputError(f"`{other}` is of the kind {stage.command.makes}, which is no input")
        return stage.output.url

    def _existing(self, path: Any) -> str:
        found = resolved(self._base, path)
        try:
            locate(found)
        except FileNotFoundError as error:
            others = [name for name in self._names if name != self.name]
            similar = difflib.get_close_matches(os.fspath(path), others, 1)
            hint = "".join(f"; did you mean the stage `{name}`?" for name in similar)
            raise InputError(f"{error}{hint}") from None
        return found


def _nearest(name: str, valid: Iterable[str]) -> str:
    return difflib.get_close_matches(name, sorted(valid), 1, 0)[0]
