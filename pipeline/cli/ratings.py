"""The `ritz cf` commands."""

import argparse
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import ritz
from ritz.pipeline.cli.options import add_command, add_output, add_resources, taken
from ritz.pipeline.cli.output import frame_rows
from ritz.pipeline.tables import Columns, frame_of, rows_of, unframed
from ritz.storage.errors import InputError

_RATINGS = "user, item, rating and time as CSV, TSV, Parquet, or MovieLens or Netflix files"
_MODEL = "MODEL", "a store that `ritz cf fit` wrote"
_READING = ("user", "item", "rating", "time", "time_format", "encoding")
_SPLITTING = ("items", "holdout", "split")
_USERS = 2**15

Outcome = dict[str, Any] | list[dict[str, Any]]


def add_commands(commands: Any) -> None:
    summary = "predict ratings and recommend items, by collaborative filtering"
    group = commands.add_parser("cf", help=summary, description=summary)
    own = group.add_subparsers(title="commands", metavar="COMMAND", required=True)

    fit = add_command(own, _fit, "fit", "fit a model to ratings", "RATINGS", _RATINGS)
    add_output(fit, "the store for the model")
    fit.add_argument("--method", help="gibbs (default), sgd, als, soft-impute, ...: see the manual")
    fit.add_argument("--warm-start", metavar="MODEL", help="go on from an earlier model")
    fit.add_argument(
        "--no-refit", dest="refit", action="store_false", help="never learn the holdout"
    )
    compare = add_command(own, _compare, "compare", "measure each method", "RATINGS", _RATINGS)
    compare.add_argument("--methods", nargs="+", metavar="METHOD", help="(default all)")
    for parser in (fit, compare):
        _add_settings(parser)

    recommend = add_command(own, _recommend, "recommend", "list the best items for users", *_MODEL)
    recommend.add_argument("users", nargs="*", metavar="USER", help="(default everyone)")
    recommend.add_argument("--by", help="relevance (default), rating or popularity")
    recommend.add_argument("--rated", action="store_true", help="consider rated items too")
    similar = add_command(own, _similar, "similar", "list the items like one", *_MODEL)
    similar.add_argument("item", metavar="ITEM")
    for parser in (recommend, similar):
        parser.add_argument("-n", type=int, help="how many to list (default 10)")
        parser.add_argument("--include", nargs="+", metavar="ITEM", help="consider only these")
        parser.add_argument("--exclude", nargs="+", metavar="ITEM", help="leave these out")

    predict = add_command(own, _predict, "predict", "predict the ratings of pairs", *_MODEL)
    predict.add_argument(
        "pairs", nargs="+", metavar="PAIRS", help="a file, or USER ITEM [ITEM ...]"
    )
    for parser in (recommend, predict):
        add_output(parser, "a CSV file for the rows (default: print them)", required=False)

    evaluate = add_command(own, _evaluate, "evaluate", "measure on unseen ratings", *_MODEL)
    evaluate.add_argument("test", metavar="TEST", help=_RATINGS)
    evaluate.add_argument("-n", type=int, help="list length for recall and nDCG (default 10)")
    evaluate.add_argument("--threshold", type=float, help="least rating that is relevant")

    add = add_command(own, _add, "add", "fold in new ratings, users and items", *_MODEL)
    add.add_argument("ratings", metavar="RATINGS", help=_RATINGS)
    add_output(add, "another store for the result (default: change MODEL)", required=False)

    for parser in (fit, compare, predict, evaluate, add):
        _add_reading(parser)
    for parser in (fit, compare, recommend, similar, predict, evaluate, add):
        add_resources(parser)


def _add_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-k", type=int, help="how many factors (default 30)")
    add("--implicit", action="store_true", help="the rows are clicks or plays")
    add("--items", metavar="FILE", help="a table of item, title and genres")
    add("--holdout", type=_share_or_path, metavar="SHARE|FILE", help="ratings to measure on")
    add("--split", help="hold out a random (default) share, or the latest by time")
    add = parser.add_argument_group("for some methods").add_argument
    add("--epochs", type=int, help="passes over the ratings")
    add("--penalty", type=float, help="on the size of the factors")
    add("--step", type=float, help="of gradient descent")
    add("--confidence", type=float, help="the weight of a click")
    add("--relatedness", type=float, help="draws items of like genres together")
    add("--profile", help="histogram, dirichlet or response")
    add("--no-center", dest="center", action="store_false", help="no mean and no biases")
    add("--no-clip", dest="clip", action="store_false", help="allow predictions off the scale")


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    for role in ("user", "item", "rating", "time"):
        add(f"--{role}", metavar="COLUMN", help=f"the {role}s, by name or by position from 0")
    add("--no-time", dest="time", action="store_false", help="ignore the times")
    add("--time-format", metavar="FORMAT", help="such as %%d/%%m/%%Y (default: detected)")
    add("--encoding", help="such as cp1252 (default: detected)")


def _share_or_path(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _fit(source: str, **options: Any) -> Outcome:
    fitting = taken(options, *_READING, *_SPLITTING, "refit", "warm_start", "out", "overwrite")
    ritz.Recommender(**options).fit(source, **fitting)
    return dict(ritz.info(fitting["out"]))


def _compare(source: str, **options: Any) -> Outcome:
    comparing = taken(options, *_READING, *_SPLITTING, "methods")
    table = ritz.Recommender(**options).compare(source, **comparing)
    return frame_rows(table)


def _recommend(source: str, **options: Any) -> Outcome:
    model, saving = _opened(source, options), taken(options, "out", "overwrite")
    users = options.pop("users", None) or model.users[model.user_counts > 0]
    batches = (users[first : first + _USERS] for first in range(0, len(users), _USERS))
    return _delivered((unframed(model.recommend)(batch, **options) for batch in batches), **saving)


def _similar(source: str, **options: Any) -> Outcome:
    return _delivered([unframed(_opened(source, options).similar_items)(**options)])


def _predict(source: str, pairs: list[str], **options: Any) -> Outcome:
    from ritz.storage.models.ids import Ids
    from ritz.storage.readers.ratings import read_ratings
    from ritz.storage.readers.ratings.columns import Reading

    model, saving = _opened(source, options), taken(options, "out", "overwrite")
    given = pairs[0] if len(pairs) == 1 else {"user": pairs[0], "item": pairs[1:]}

    known = model._fitted.users.arrow, model._fitted.items.arrow
    reading = replace(Reading.of(options | {"rating": False}, rated=False), known=known)

    def tables() -> Iterator[Columns]:
        for users, items, _, times in read_ratings(given, reading):
            ratings = model.predict(users, items, times)
            users, items = (Ids.from_arrow(ids).values for ids in (users, items))
            yield {"user": users, "item": items, "rating": ratings}

    return _delivered(tables(), **saving)


def _evaluate(source: str, **options: Any) -> Outcome:
    return dict(_opened(source, options).evaluate(**options))


def _add(source: str, **options: Any) -> Outcome:
    saving = taken(options, "out", "overwrite")
    out = saving.pop("out", source)
    _opened(source, options).add(**options).save(out, **saving)
    return dict(ritz.info(out))


def _opened(source: str, options: dict[str, Any]) -> Any:
    """The model. Its own options leave `options`, as does `seed`: answering draws no numbers."""
    from ritz.storage.store import read_store

    options.pop("seed", None)
    return read_store(source, partial(ritz.Recommender.open, **taken(options, "memory", "scratch")))


def _delivered(
    tables: Iterable[Columns], out: str | None = None, overwrite: bool = False
) -> Outcome:
    if out is None:
        return [row for table in tables for row in rows_of(table)]
    from ritz.storage.exporters.spreadsheets import write_frames
    from ritz.storage.folders import replacing

    if "://" in out:
        raise InputError(f"{out} is a URL; write to a local file, and copy that")
    if os.path.lexists(out) and not overwrite:
        raise FileExistsError(f"{out} exists; pass --overwrite to replace it")
    with replacing(os.path.realpath(out)) as file:
        write_frames(file, map(frame_of, tables))
    return {"path": os.path.abspath(out)}
