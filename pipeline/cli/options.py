"""The options that commands share."""

import argparse
from collections.abc import Callable
from typing import Any


def add_command(
    commands: Any, run: Callable[..., Any], name: str, summary: str, operand: str, about: str
) -> argparse.ArgumentParser:
    """Options that are left out take the defaults of the Python functions."""
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=summary, argument_default=argparse.SUPPRESS
    )
    parser.add_argument("source", metavar=operand, help=about)
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON")
    parser.set_defaults(run=run)
    return parser


def add_output(parser: argparse.ArgumentParser, about: str, required: bool = True) -> None:
    parser.add_argument("-o", "--out", required=required, metavar="PATH", help=about)
    parser.add_argument(
        "--overwrite", action="store_true", help="replace it, once the new is whole"
    )


def add_solver(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tol", type=float, help="relative residual to reach (default 1e-4)")
    parser.add_argument(
        "--method",
        help="auto (default), lanczos, dense or power; approximate: randomized, gha or sampling",
    )


def add_resources(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("resources").add_argument
    add("--cluster", metavar="FILE|ADDRESS", help="a dask-cluster.yaml to start, or tcp:// to join")
    add("--memory", metavar="SIZE", help="peak for each process, like 2GB (default: what is free)")
    add("--scratch", metavar="FOLDER", help="for spills and checkpoints (default: by the output)")
    add("--seed", type=int, help="for random starting vectors (default 0)")


def count_or_share(text: str) -> int | float:
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def taken(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}
