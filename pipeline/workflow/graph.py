"""`ritz.Workflow`: checked stages as one Dask graph."""

import os
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dask.base import compute
from dask.delayed import Delayed, delayed

from ritz.pipeline.workflow.document import fault, read_document
from ritz.pipeline.workflow.planning import plan_rows
from ritz.pipeline.workflow.records import Record
from ritz.pipeline.workflow.running import Node, Outcome
from ritz.pipeline.workflow.sharing import Shares, driving
from ritz.pipeline.workflow.stages import checked_stages, known_keys, resolved
from ritz.storage.errors import InputError, MemoryBudgetError, RitzError, StoreError, WorkflowError
from ritz.storage.folders import Location, folder_at
from ritz.storage.locks import try_lock
from ritz.storage.progress import abandoned
from ritz.tasks.execution.memory import parse_budget
from ritz.tasks.execution.team import active_client

_KEYS = ("output", "stages", "memory", "scratch", "seed")


class Workflow(Mapping[str, Delayed]):
    """A mapping from each stage's name to a lazy Dask object, which computes to its `Outcome`.

    description: a workflow file, or a dict of the same shape. In a dict, an `input` may also be
        data in memory, and any value a Dask `Delayed`.
    memory: the budget that the stages share, for this process and for each worker.
    overwrite: also replace outputs that the workflow did not write.
    """

    def __init__(
        self,
        description: Location | Mapping[str, Any],
        *,
        memory: int | str | None = None,
        scratch: Location | None = None,
        seed: int | None = None,
        overwrite: bool = False,
    ) -> None:
        given: Any = description
        self.title, base = "Workflow", folder_at(os.getcwd())
        if not isinstance(description, Mapping):
            path = Path(description).expanduser()
            given, self.title, base = read_document(path), path.name, folder_at(path).parent
        keys = known_keys(given, _KEYS, "", "the workflow")
        own = {name: given[key] for name, key in keys.items()}
        if not (own.get("stages") and isinstance(own["stages"], Mapping)):
            raise fault(keys.get("stages", ""), "the workflow needs `stages`, each under its name")
        for name in own.keys() - {"stages"}:
            is_bad_seed = name == "seed" and not str(own[name]).isdecimal()
            if is_bad_seed or isinstance(own[name], list | dict):
                raise fault(keys[name], f"{own[name]!r} will not do for `{name}`")
        try:
            self.memory = parse_budget(memory or own.get("memory"))
        except RitzError as error:
            raise error if memory else fault(keys["memory"], str(error)) from None
        if scratch is None and "scratch" in own:
            scratch = resolved(base, own["scratch"])
        self.output = folder_at(resolved(base, own.get("output", "results")))
        seed = int(own["seed"]) if seed is None and "seed" in own else seed
        self.stages = checked_stages(own["stages"], base, self.output, seed)
        spill = None if scratch is None else folder_at(scratch).url
        self._nodes = {name: Node(stage, spill, overwrite) for name, stage in self.stages.items()}
        self._overwrite = overwrite
        self._outcomes = self._graph()

    def __getitem__(self, name: str) -> Delayed:
        lazy: Delayed = delayed(Outcome.checked)(self._outcomes[name])
        return lazy

    def __iter__(self) -> Iterator[str]:
        return iter(self.stages)

    def __len__(self) -> int:
        return len(self.stages)

    def __repr__(self) -> str:
        return f"<ritz workflow of {', '.join(self.stages)}, writing to {self.output}>"

    @property
    def report_path(self) -> str:
        return (self.output / "report.html").url

    def plan(self) -> list[dict[str, Any]]:
        """For each stage: whether it would run, and the memory that it needs and would get."""
        self._refuse_foreign_outputs()
        return plan_rows(self.stages, self._shares_here())

    def run(self) -> dict[str, Outcome]:
        """Run the stages and write the report. Then raise `WorkflowError` if any failed."""
        from ritz.pipeline.report.workflow import write_workflow_report

        self._refuse_foreign_outputs()
        outcomes: dict[str, Outcome]
        on_workers = self._shares_here().on_workers
        with self._alone():
            scheduling: Any = nullcontext({}) if on_workers else _own_threads(len(self))
            with scheduling as options:
                (outcomes,) = compute(self._outcomes, optimize_graph=False, **options)
            write_workflow_report(self.title, self.stages, outcomes, self.report_path)
        if failed := [one for one in outcomes.values() if one.status == "failed"]:
            causes = "\n".join(f"the stage `{one.name}` failed: {one.error}" for one in failed)
            raise WorkflowError(
                f"{causes}\nThe other results are kept; see {self.report_path}", outcomes
            )
        return outcomes

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Two runs would replace each other's records, and models that the other is reading."""
        release = try_lock(self.output / "run")
        if release is None:
            raise StoreError(
                f"another run is writing {self.output}; wait for it, or choose another `output`"
            )
        try:
            yield
        finally:
            release()

    def _graph(self) -> dict[str, Delayed]:
        shares = delayed(_share_memory)(self.memory, self._width())
        nodes: dict[str, Delayed] = {}
        for name, stage in self.stages.items():
            lazy = {
                key: value for key, value in stage.options.items() if isinstance(value, Delayed)
            }
            earlier = [nodes[other] for other in stage.after]
            fixed = replace(stage, options=stage.options | dict.fromkeys(lazy))
            key = f"{name.replace('-', '_')}-stage", shares.key
            node = delayed(
                replace(self._nodes[name], stage=fixed),
                name=f"run-{name}-{shares.key}",
                traverse=False,
            )
            nodes[name] = node(shares, earlier, lazy, dask_key_name=key)
        return nodes

    def _width(self) -> int:
        """About how many stages could run at once: each chain of them ends in one."""
        needed = {other for stage in self.stages.values() for other in stage.after}
        return len(self.stages.keys() - needed)

    def _shares_here(self) -> Shares:
        """Stages are driven from here if workers lack the room, or would get data in a graph."""
        inputs = (stage.options[key] for stage in self.stages.values() for key in stage.files)
        if active_client() and all(isinstance(one, str | Delayed) for one in inputs):
            with suppress(MemoryBudgetError):
                return Shares.of(self.memory, self._width(), on_workers=True)
        return Shares.of(self.memory, self._width(), on_workers=False)

    def _refuse_foreign_outputs(self) -> None:
        from ritz.pipeline.report.page import is_report

        for node in self._nodes.values():
            node.refuse_foreign_output(Record.of(node.stage))
        if self.output.has("report.html") and not (
            self._overwrite or is_report(self.output.read("report.html"))
        ):
            raise FileExistsError(
                f"{self.report_path} is not a ritz report; move it, or pass --overwrite"
            )
        for stage in self.stages.values():
            for key in stage.files:
                value = stage.options[key]
                if (
                    isinstance(value, str)
                    and "://" not in value
                    and folder_at(value).holds(self.output)
                ):
                    raise InputError(
                        f"the stage `{stage.name}` reads {value}, which holds the output; "
                        "choose another `output`"
                    )
                if isinstance(value, str) and value == stage.output.url:
                    raise InputError(
                        f"the stage `{stage.name}` would write over its `{key}`; rename it"
                    )


@contextmanager
def _own_threads(count: int) -> Iterator[dict[str, Any]]:
    """A thread for each stage, since they mostly wait. An interruption stops them all."""
    ended = threading.Event()
    with ThreadPoolExecutor(count, initializer=abandoned.set, initargs=(ended.is_set,)) as pool:
        try:
            yield {"scheduler": "threads", "pool": pool}
        finally:
            ended.set()


def _share_memory(memory: int | None, width: int) -> Shares:
    with driving() as on_worker:
        return Shares.of(memory, width, on_worker)
