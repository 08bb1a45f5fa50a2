"""The `ritz` command. Nothing heavy is imported until a command runs."""

import argparse
import json
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import ritz
from ritz.storage.errors import RitzError

_SHOWN_VALUES = 10


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    command, cluster, as_json = (
        options.pop("run"),
        options.pop("cluster", None),
        options.pop("json", False),
    )
    _set_up_process()
    try:
        with ritz.cluster(cluster) if cluster else nullcontext():
            outcome = command(**options)
        print(json.dumps(outcome) if as_json else _as_text(outcome), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (RitzError, OSError, MemoryError) as error:
        print(f"ritz: {_explained(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("ritz: interrupted; the same command goes on from any checkpoint", file=sys.stderr)
        return 130
    return 0


def _set_up_process() -> None:
    logger = logging.getLogger("ritz")
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stderr)], False
    logger.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A batch system's request to stop.


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ritz", description=ritz.__doc__)
    parser.add_argument(
        "--version",
        action=_Version,
        nargs=0,
        default=argparse.SUPPRESS,
        help="show the version and exit",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(run: Any, name: str, summary: str, operand: str, about: str) -> Any:
        # Options that are left out take the defaults of the Python functions.
        sub = commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS
        )
        sub.add_argument("source", metavar=operand, help=about)
        sub.add_argument("--json", action="store_true", help="print the outcome as JSON")
        sub.set_defaults(run=run)
        return sub

    matrix = "a store, or a Matrix Market, .npz, .npy or svmlight file"
    svd = command(_svd, "svd", "compute a truncated SVD", "MATRIX", matrix)
    svd.add_argument("-k", type=int, required=True, help="how many singular triplets")
    _add_output(svd, "the store for U, s and V", required=False)
    svd.add_argument("--tol", type=float, help="relative residual to reach (default 1e-4)")
    svd.add_argument("--method", help="auto (default), lanczos or dense")
    svd.add_argument("--max-passes", type=int, metavar="N", help="give up after N passes")
    _add_resources(svd)

    ingest = command(_ingest, "ingest", "store a matrix as chunked Zarr", "MATRIX", matrix)
    _add_output(ingest, "the store to write")
    for axis in ("row", "column"):
        ingest.add_argument(f"--{axis}-labels", metavar="FILE", help="text with a label a line")
    _add_resources(ingest)

    command(_info, "info", "describe a store", "STORE", "a store of any kind")
    command(_verify, "verify", "check every file of a store", "STORE", "a store of any kind")
    export = command(_export, "export", "write a store as a file", "STORE", "a store of any kind")
    _add_output(export, ".mtx, .npz or .svm for a matrix; .npz for an SVD")
    return parser


def _add_output(parser: argparse.ArgumentParser, about: str, required: bool = True) -> None:
    parser.add_argument("-o", "--out", required=required, metavar="PATH", help=about)
    parser.add_argument(
        "--overwrite", action="store_true", help="replace it, once the new is whole"
    )


def _add_resources(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("resources").add_argument
    add(
        "--cluster",
        metavar="FILE|ADDRESS",
        help="a dask-cluster.yaml to start, or tcp://... to join",
    )
    add(
        "--memory",
        metavar="SIZE",
        help="peak for each process, like 2GB (default: by what is free)",
    )
    add(
        "--scratch",
        metavar="FOLDER",
        help="for spills and checkpoints (default: beside the output)",
    )
    add("--seed", type=int, help="for random starting vectors (default 0)")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"ritz {version('ritz')}")
        parser.exit()


def _svd(source: str, **options: Any) -> dict[str, Any]:
    from ritz.pipeline.stores import describe_result

    result = ritz.svd(source, **options)
    path = {"path": result.path} if "out" in options else {}
    return path | {"shape": list(result.shape)} | describe_result(result)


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


def _as_text(outcome: dict[str, Any]) -> str:
    def shown(name: str, value: Any) -> str:
        if name == "shape":
            return " x ".join(f"{side:,}" for side in value)
        if name == "residuals":
            return f"at most {max(value):.2g}"
        if name == "s":  # With no store to hold them, this is the only place to get them.
            cut = "path" in outcome and len(value) > _SHOWN_VALUES
            values = [f"{number:.7g}" for number in value]
            return " ".join([*values[: _SHOWN_VALUES - 1], "...", values[-1]] if cut else values)
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, int | float):
            return f"{value:,}" if isinstance(value, int) else f"{value:.3g}"
        return ", ".join(value) if isinstance(value, list) else str(value)

    lines = {name: shown(name, value) for name, value in outcome.items() if value not in (None, [])}
    width = max(map(len, lines))
    return "\n".join(f"{name.replace('_', ' '):{width}}  {text}" for name, text in lines.items())


def _explained(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError) and not isinstance(error, RitzError):
        return "out of memory; give a --memory that this machine can really spare"
    return str(error)
