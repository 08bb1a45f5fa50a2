"""The `ritz` command. Nothing heavy is imported until a command runs."""

import argparse
import atexit
import gc
import json
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import ritz
from ritz.pipeline.cli import matrices, methods, ratings, text, workflows
from ritz.pipeline.cli.output import Shown, as_text
from ritz.storage.errors import RitzError, explained


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    command, cluster = options.pop("run"), options.pop("cluster", None)
    as_json = options.pop("json", False)
    _set_up_process()
    try:
        with ritz.cluster(cluster) if cluster else nullcontext():
            outcome = command(**options)
        plain = outcome.plain if isinstance(outcome, Shown) else outcome
        if shown := json.dumps(plain) if as_json else as_text(outcome):
            print(shown, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (RitzError, OSError, MemoryError) as error:
        print(f"ritz: {explained(error)}", file=sys.stderr)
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
    # Collections would walk the libraries' objects over and over as they load, and again at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A batch system's request to stop.
    sys.unraisablehook = _repeat_lost_interrupt


def _repeat_lost_interrupt(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an interrupt that lands in a finalizer, and the run would go on."""
    if isinstance(lost.exc_value, KeyboardInterrupt):
        threading.Timer(0.01, signal.raise_signal, [signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(lost)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ritz", description=ritz.__doc__)
    parser.add_argument(
        "--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="show the version"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for group in (matrices, methods, text, ratings, workflows):
        group.add_commands(commands)
    return parser


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"ritz {version('ritz')}")
        parser.exit()
