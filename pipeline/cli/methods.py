"""The `ritz compare` and `ritz stream` commands."""

from typing import Any

import ritz
from ritz.pipeline.cli.matrices import MATRIX, add_standardizing
from ritz.pipeline.cli.options import add_command, add_output, add_resources
from ritz.pipeline.cli.output import frame_rows


def add_commands(commands: Any) -> None:
    summary = "show each method's time, passes and error on a matrix"
    compare = add_command(commands, _compare, "compare", summary, *MATRIX)
    compare.add_argument("-k", type=int, required=True, help="how many singular triplets")
    compare.add_argument("--methods", nargs="+", metavar="METHOD", help="only these, and lanczos")
    compare.add_argument("--tol", type=float, help="for the exact methods (default 1e-4)")
    compare.add_argument("--max-passes", type=int, metavar="N", help="for power (default 2000)")
    add_standardizing(compare)
    add_resources(compare)

    about = "- for svmlight lines on standard input; or a matrix file or store"
    summary = "learn components from a stream of rows, by GHA"
    stream = add_command(commands, _stream, "stream", summary, "ROWS", about)
    add = stream.add_argument
    add("-k", type=int, help="how many components")
    add_output(stream, "the store for the state")
    add("--resume", action="store_true", help="go on from that state, if there is one")
    add("--follow", action="store_true", help="keep learning the rows appended to a store")
    add("--every", type=float, metavar="SECONDS", help="between saves or looks (default 60)")
    add("--center", action="store_true", help="take off the running mean")
    add("--half-life", type=float, metavar="ROWS", help="forget: a row's weight halves in so many")
    add_resources(stream)


def _compare(source: str, **options: Any) -> Any:
    return frame_rows(ritz.compare(source, **options))


def _stream(source: str, out: str, **options: Any) -> dict[str, Any]:
    from ritz.pipeline.stream import stream

    gha = stream(source, out, **options)
    return {"path": gha.path, "shape": list(gha.shape)} | gha.summary()
