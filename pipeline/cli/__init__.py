"""The `ritz` command. Nothing heavy is imported until a command runs."""

import argparse
import json
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import ritz
from ritz.pipeline.cli import matrices, methods, ratings, text
from ritz.pipeline.cli.output import as_text
from ritz.storage.errors import RitzError


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    command, cluster = options.pop("run"), options.pop("cluster", None)
    as_json = options.pop("json", False)
    _set_up_process()
    try:
        with ritz.cluster(cluster) if cluster else nullcontext():
            outcome = command(**options)
        if shown := json.dumps(outcome) if as_json else as_text(outcome):
            print(shown, flush=True)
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
    warnings.showwarning = lambda message, *_, **__: logger.warning("%s", message)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A batch system's request to stop.


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ritz", description=ritz.__doc__)
    parser.add_argument(
        "--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="show the version"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for group in (matrices, methods, text, ratings):
        group.add_commands(commands)
    return parser


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"ritz {version('ritz')}")
        parser.exit()


def _explained(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError) and not isinstance(error, RitzError):
        return "out of memory; give a --memory that this machine can really spare"
    return str(error)
