"""Refusing, before any stage starts, the settings that a stage's command would refuse."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from dask.delayed import Delayed

import ritz
from ritz.pipeline.arguments import check_choice, check_count
from ritz.pipeline.cf.holdouts import check_holdout
from ritz.pipeline.cf.ranking import ORDERS
from ritz.pipeline.cf.settings import METHODS
from ritz.pipeline.cli.text import check_evaluation
from ritz.pipeline.lsa.geometry import MEASURES
from ritz.pipeline.lsa.retrieval import check_mode
from ritz.pipeline.svd import checked_settings
from ritz.pipeline.workflow.commands import Command
from ritz.storage.readers.files.charsets import check_encoding
from ritz.tasks.text.analyzer import Analyzer

_BY_KEY: dict[str, Callable[[Any], object]] = {
    "by": partial(check_choice, "order", choices=ORDERS),
    "depth": partial(check_count, "depth"),
    "encoding": check_encoding,
    "holdout": partial(check_holdout, split="random"),
    "measure": partial(check_choice, "measure", choices=MEASURES),
    "methods": partial(check_choice, "method", choices=METHODS),
    "mode": check_mode,
    "n": partial(check_count, "n"),
    "split": partial(check_holdout, None),
    "stem": lambda language: Analyzer(stem=language),
}


def check_option(key: str, value: Any) -> None:
    """For the options that mean the same in every command."""
    if key in _BY_KEY:
        for one in value if isinstance(value, list) else [value]:
            if not isinstance(one, Delayed):
                _BY_KEY[key](one)


def check_options(command: Command, options: dict[str, Any]) -> None:
    """For those that are judged together."""
    if command.words == ("lsa", "evaluate"):
        check_evaluation(options)
    given = command.keywords({k: one for k, one in options.items() if not isinstance(one, Delayed)})
    if command.makes in ("svd", "lsa"):
        k = given.get("k", 1)
        is_share = isinstance(k, float) and 0 < k < 1
        defaults = {
            name: one.default for name, one in inspect.signature(ritz.svd).parameters.items()
        }
        _call(checked_settings, defaults | given | {"k": 1 if is_share else k})
    if command.makes in ("lsa", "recommender"):
        _call(ritz.LSA if command.makes == "lsa" else ritz.Recommender, given)


def _call(function: Callable[..., object], options: dict[str, Any]) -> None:
    taken = options.keys() & inspect.signature(function).parameters
    function(**{name: options[name] for name in taken})
