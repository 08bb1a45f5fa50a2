"""Exact truncated SVD of sparse matrices too big for memory, on a laptop or a Dask cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ritz.pipeline.cf.model import Recommender as Recommender
    from ritz.pipeline.cluster import cluster as cluster
    from ritz.pipeline.compare import compare as compare
    from ritz.pipeline.estimators import PCA as PCA
    from ritz.pipeline.estimators import TruncatedSVD as TruncatedSVD
    from ritz.pipeline.exporting import export as export
    from ritz.pipeline.gha import GHA as GHA
    from ritz.pipeline.lsa.model import LSA as LSA
    from ritz.pipeline.lstsq import lstsq as lstsq
    from ritz.pipeline.report.stores import plot as plot
    from ritz.pipeline.report.stores import report as report
    from ritz.pipeline.result import SVD as SVD
    from ritz.pipeline.result import Report as Report
    from ritz.pipeline.stores import info as info
    from ritz.pipeline.stores import ingest as ingest
    from ritz.pipeline.stores import open as open
    from ritz.pipeline.stores import verify as verify
    from ritz.pipeline.svd import svd as svd
    from ritz.pipeline.workflow.graph import Workflow as Workflow
    from ritz.storage.errors import ClusterError as ClusterError
    from ritz.storage.errors import ConvergenceError as ConvergenceError
    from ritz.storage.errors import InputError as InputError
    from ritz.storage.errors import MemoryBudgetError as MemoryBudgetError
    from ritz.storage.errors import RitzError as RitzError
    from ritz.storage.errors import StoreError as StoreError
    from ritz.storage.errors import UnknownIdsWarning as UnknownIdsWarning
    from ritz.storage.errors import UnknownWordsWarning as UnknownWordsWarning
    from ritz.storage.errors import WorkflowError as WorkflowError
    from ritz.storage.matrices.matrix import Matrix as Matrix

# Names load on first use, so that `ritz --help` does not wait for numba and Dask.
_EXPORTS = {
    "pipeline.cf.model": "Recommender",
    "pipeline.cluster": "cluster",
    "pipeline.compare": "compare",
    "pipeline.estimators": "PCA TruncatedSVD",
    "pipeline.exporting": "export",
    "pipeline.gha": "GHA",
    "pipeline.lstsq": "lstsq",
    "pipeline.lsa.model": "LSA",
    "pipeline.report.stores": "plot report",
    "pipeline.result": "SVD Report",
    "pipeline.stores": "info ingest open verify",
    "pipeline.svd": "svd",
    "pipeline.workflow.graph": "Workflow",
    "storage.errors": "ClusterError ConvergenceError InputError MemoryBudgetError RitzError "
    "StoreError UnknownIdsWarning UnknownWordsWarning WorkflowError",
    "storage.matrices.matrix": "Matrix",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ritz' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"ritz.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(_HOMES)
