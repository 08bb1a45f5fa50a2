"""The commands for matrices, their SVDs, and stores of any kind."""

from typing import Any

import ritz
from ritz.pipeline.cli.options import add_command, add_output, add_resources, add_solver

_MATRIX = "MATRIX", "a store, or a Matrix Market, .npz, .npy or svmlight file"
_STORE = "STORE", "a store of any kind"


def add_commands(commands: Any) -> None:
    svd = add_command(commands, _svd, "svd", "compute a truncated SVD", *_MATRIX)
    svd.add_argument("-k", type=int, required=True, help="how many singular triplets")
    add_output(svd, "the store for U, s and V", required=False)
    add_solver(svd)
    svd.add_argument("--max-passes", type=int, metavar="N", help="give up after N passes")
    add_resources(svd)

    ingest = add_command(commands, _ingest, "ingest", "store a matrix as chunked Zarr", *_MATRIX)
    add_output(ingest, "the store to write")
    for axis in ("row", "column"):
        ingest.add_argument(f"--{axis}-labels", metavar="FILE", help="text with a label a line")
    add_resources(ingest)

    add_command(commands, _info, "info", "describe a store", *_STORE)
    add_command(commands, _verify, "verify", "check every file of a store", *_STORE)
    export = add_command(commands, _export, "export", "write a store as a file", *_STORE)
    add_output(export, ".mtx, .npz or .svm for a matrix; .npz for the other kinds")


def _svd(source: str, **options: Any) -> dict[str, Any]:
    result = ritz.svd(source, **options)
    path = {"path": result.path} if "out" in options else {}
    return path | {"shape": list(result.shape)} | result.summary()


def _ingest(source: str, out: str, seed: int = 0, **options: Any) -> dict[str, Any]:
    """Ingest draws no random numbers. It takes `seed` as every computing command does."""
    return ritz.info(ritz.ingest(source, out, **options))


def _info(source: str) -> dict[str, Any]:
    return ritz.info(source)


def _verify(source: str) -> dict[str, Any]:
    ritz.verify(source)
    return {"path": source, "intact": True}


def _export(source: str, out: str, **options: Any) -> dict[str, Any]:
    ritz.export(source, out, **options)
    return {"path": out}
