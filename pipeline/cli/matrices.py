"""The commands for matrices, their SVDs, and stores of any kind."""

from itertools import product
from typing import Any

import ritz
from ritz.pipeline.cli.options import (
    add_command,
    add_output,
    add_resources,
    add_solver,
    count_or_share,
)

MATRIX = "MATRIX", "a store, or Matrix Market, .npz, .npy, svmlight, CSV, AnnData or 10x data"
_STORE = "STORE", "a store of any kind"


def add_commands(commands: Any) -> None:
    svd = add_command(commands, _svd, "svd", "compute a truncated SVD", *MATRIX)
    about = "how many singular triplets; or, below 1, the share of the energy to capture"
    svd.add_argument("-k", type=count_or_share, required=True, help=about)
    svd.add_argument("--max-k", type=int, metavar="N", help="the most for a share (default 500)")
    add_output(svd, "the store for U, s and V", required=False)
    add_solver(svd)
    svd.add_argument("--max-passes", type=int, metavar="N", help="give up after N passes")
    svd.add_argument("--passes", type=int, metavar="N", help="for an approximate method")
    svd.add_argument("--samples", type=int, metavar="N", help="rows that sampling draws in a pass")
    svd.add_argument("--warm-start", metavar="STORE", help="an earlier result, or a GHA")
    add_standardizing(svd)
    add_resources(svd)

    ingest = add_command(commands, _ingest, "ingest", "store a matrix as chunked Zarr", *MATRIX)
    add_output(ingest, "the store to write")
    add = ingest.add_argument
    add("--layer", help="of AnnData: X (default), raw, or a name in its layers")
    add("--normalize", type=float, metavar="SUM", help="scale each row to this sum, like 1e4")
    add("--log1p", action="store_true", help="then take log(1 + value)")
    add("--columns", metavar="FILE|MASK", help="then keep these labels, or e.g. highly_variable")
    append = add_command(
        commands, _append, "append", "add rows to a stored matrix", "STORE", "the matrix"
    )
    append.add_argument("rows", metavar="ROWS", help=MATRIX[1])
    append.add_argument("--grow", action="store_true", help="allow another number of columns")
    for parser, axis in product((ingest, append), ("row", "column")):
        parser.add_argument(f"--{axis}-labels", metavar="FILE", help="text with a label a line")
    add_resources(ingest)

    add_command(commands, _info, "info", "describe a store", *_STORE)
    add_command(commands, _verify, "verify", "check every file of a store", *_STORE)
    export = add_command(commands, _export, "export", "write a store as a file", *_STORE)
    add_output(export, ".mtx, .npz or .svm for a matrix; else .npz or .csv; for an SVD, AnnData")


def add_standardizing(parser: Any) -> None:
    parser.add_argument("--center", action="store_true", help="take off each column's mean (PCA)")
    parser.add_argument("--scale", action="store_true", help="divide each by its deviation")


def _svd(source: str, **options: Any) -> dict[str, Any]:
    result = ritz.svd(source, **options)
    path = {"path": result.path} if "out" in options else {}
    return path | {"shape": list(result.shape)} | result.summary()


def _ingest(source: str, out: str, seed: int = 0, **options: Any) -> dict[str, Any]:
    """Ingest draws no random numbers. It takes `seed` as every computing command does."""
    return ritz.info(ritz.ingest(source, out, **options))


def _append(source: str, rows: str, **options: Any) -> dict[str, Any]:
    matrix = ritz.open(source)
    if not hasattr(matrix, "append"):
        raise ritz.InputError(f"{source} is not a matrix; rows can be appended only to one")
    return ritz.info(matrix.append(rows, **options))


def _info(source: str) -> dict[str, Any]:
    return ritz.info(source)


def _verify(source: str) -> dict[str, Any]:
    ritz.verify(source)
    return {"path": source, "intact": True}


def _export(source: str, out: str, **options: Any) -> dict[str, Any]:
    ritz.export(source, out, **options)
    return {"path": out}
