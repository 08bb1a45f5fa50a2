"""Starting or joining the Dask cluster that a file or an address names."""

import difflib
import importlib
import inspect
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import dask.config
import dask.utils
import distributed
import yaml
from distributed.deploy.cluster import Cluster

from ritz.storage.errors import ClusterError
from ritz.storage.folders import Location
from ritz.tasks.execution.workers import wait_for_workers

logger = logging.getLogger("ritz")

_KEYS: dict[str, type | tuple[type, ...]] = {
    "version": int,
    "module": str,
    "class": str,
    "args": list,
    "kwargs": dict,
    "address": str,
    "workers": int,
    "timeout": (int, float, str),
}
_ROUTES = "distributed.scheduler.http.routes"
_LOOPBACK = "127.0.0.1"
_MAIN_GUARD = (
    " Each worker process imports your script, so a script must start the cluster under "
    '`if __name__ == "__main__":`'
)


@contextmanager
def cluster(description: Location) -> Iterator[distributed.Client]:
    """Make a cluster the place where ritz runs, for the length of a `with` block.

    `description` is a scheduler's address, or a file such as dask-cluster.yaml. A cluster that
    is started here is stopped afterwards. The file names a class to run, so treat it as code.
    """
    text = os.fspath(description)
    is_address = "://" in text or (text.rpartition(":")[2].isdigit() and not os.path.exists(text))
    spec: dict[str, Any] = {"address": text} if is_address else read_cluster_file(text)
    with ExitStack() as stack:
        stack.callback(_restore_environment, dict(os.environ))
        routes = [*dask.config.get(_ROUTES), "ritz.pipeline.dashboard"]
        with dask.config.set({_ROUTES: list(dict.fromkeys(routes))}):
            target = spec.get("address") or stack.enter_context(_start(spec, text))
        try:
            client = stack.enter_context(distributed.Client(target))
        except (OSError, ValueError) as error:
            raise ClusterError(
                f"no Dask scheduler answers at {spec.get('address', text)} ({error}); "
                "check the address, and that the scheduler is running"
            ) from error
        logger.info("dashboard: %s", client.dashboard_link)
        if "address" not in spec:
            logger.info("convergence: %s", urljoin(client.dashboard_link, "convergence"))
        planned = getattr(target, "worker_spec", None)
        if isinstance(target, Cluster) and not planned:  # Batch clusters start empty.
            target.scale(spec.get("workers", 1))
        wanted = spec.get("workers", len(planned or [None]))
        if len(client.nthreads()) < wanted:
            logger.info("waiting for %d worker%s", wanted, "s" * (wanted > 1))
            wait_for_workers(client, wanted, spec.get("timeout"))
        yield client
        if "address" not in spec and client.status == "running":
            with suppress(OSError):
                client.run(_stop_heartbeat, on_error="ignore")


def _stop_heartbeat(dask_worker: distributed.Worker) -> None:
    """One that is under way when its worker closes prints a traceback."""
    dask_worker.periodic_callbacks["heartbeat"].stop()


def read_cluster_file(path: str) -> dict[str, Any]:
    try:
        spec = yaml.safe_load(Path(path).expanduser().read_bytes())
    except FileNotFoundError:
        raise ClusterError(
            f"there is no cluster file {path}; give a file, or an address like tcp://host:8786"
        ) from None
    except yaml.YAMLError as error:
        raise ClusterError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(spec, dict):
        raise ClusterError(f"{path} must hold keys and values, such as `class: LocalCluster`")
    spec = {str(key).lower(): value for key, value in spec.items() if value is not None}
    for key, value in spec.items():
        if key not in _KEYS:
            nearest = difflib.get_close_matches(key, _KEYS, 1, 0)[0]
            raise ClusterError(
                f"{path} has the unknown key `{key}`; did you mean `{nearest}`? "
                "The cluster's own options go under `kwargs`"
            )
        if not isinstance(value, _KEYS[key]) or (key == "workers" and spec[key] < 1):
            raise ClusterError(f"{path}: {value!r} will not do for `{key}`; see docs/clusters.md")
    if spec.get("version", 1) != 1:
        raise ClusterError(f"{path} has version {spec['version']}; ritz reads version 1")
    if ("address" in spec) == ("class" in spec):
        raise ClusterError(f"{path} needs either a `class` to start or an `address` to join")
    try:
        dask.utils.parse_timedelta(spec.get("timeout"))
    except (KeyError, ValueError, IndexError):
        raise ClusterError(f"{path}: write `timeout` like 90s or 10m") from None
    return spec


def _start(spec: dict[str, Any], path: str) -> Any:
    module, name = spec.get("module", "distributed"), spec["class"]
    try:
        kind = getattr(importlib.import_module(module), name, None)
    except ImportError as error:
        raise ClusterError(f"{path} needs the module {module}; install it ({error})") from error
    # SSHCluster is a function, despite its name.
    if not (kind is distributed.SSHCluster or isinstance(kind, type) and issubclass(kind, Cluster)):
        raise ClusterError(f"{path}: {module} has no Dask cluster class named {name}")
    try:
        return kind(*spec.get("args", []), **_on_loopback(kind, spec.get("kwargs", {})))
    except Exception as error:  # Each kind of cluster fails in ways of its own.
        hint = _MAIN_GUARD * ("Nanny failed" in str(error))
        raise ClusterError(f"the {name} of {path} did not start: {error}{hint}") from error


def _on_loopback(kind: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Dask's dashboard has no login, and by default it listens on every interface."""
    dashboard = {"dashboard_address": f"{_LOOPBACK}:0"}
    if isinstance(kind, type) and issubclass(kind, distributed.LocalCluster):
        # Without processes Dask would choose its in-process protocol, which takes no host.
        host = {} if "interface" in options else {"host": _LOOPBACK}
        return (
            {"protocol": "tls://" if options.get("security") else "tcp://"}
            | host
            | dashboard
            | options
        )
    if "scheduler_options" in inspect.signature(kind).parameters:
        return options | {"scheduler_options": dashboard | (options.get("scheduler_options") or {})}
    return options


def _restore_environment(saved: dict[str, str]) -> None:
    """Dask's nanny sets thread and malloc variables in this process, and leaves them."""
    for name in dask.config.get("distributed.nanny.pre-spawn-environ"):
        os.environ.pop(name, None)
        if name in saved:
            os.environ[name] = saved[name]
