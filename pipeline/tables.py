"""Answers as tables. Importing pandas would take a short command longer than its work does."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias

if TYPE_CHECKING:
    from pandas import DataFrame

Columns: TypeAlias = dict[str, Any]
Arguments = ParamSpec("Arguments")


def frame_of(content: Any) -> "DataFrame":
    from pandas import DataFrame

    return DataFrame(content, copy=False)


def tabular(method: Callable[Arguments, Columns]) -> Callable[Arguments, "DataFrame"]:
    """Have a method return its columns as a DataFrame."""

    @wraps(method)
    def framed(*arguments: Arguments.args, **options: Arguments.kwargs) -> "DataFrame":
        return frame_of(method(*arguments, **options))

    vars(framed)["__signature__"] = inspect.signature(method).replace(return_annotation="DataFrame")
    return framed


def unframed(method: Any) -> Callable[..., Columns]:
    """A model's `tabular` method, giving plain columns."""
    return partial(method.__wrapped__, method.__self__)


def rows_of(columns: Columns) -> list[dict[str, Any]]:
    lists = [one if isinstance(one, list) else one.tolist() for one in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
