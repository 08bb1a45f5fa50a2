"""The `ritz lsa` commands."""

import argparse
from dataclasses import replace
from functools import partial
from typing import Any

import ritz
from ritz.pipeline.cli.options import (
    add_command,
    add_output,
    add_resources,
    add_solver,
    count_or_share,
    taken,
)
from ritz.pipeline.cli.output import frame_rows
from ritz.pipeline.tables import rows_of, unframed
from ritz.storage.errors import InputError

_DOCUMENTS = "a folder or archive of texts; JSON Lines, CSV, TSV or Parquet; or a document a line"
_MODEL = "MODEL", "a store that `ritz lsa fit` wrote"
_FIT_OPTIONS = ("text", "id", "label", "encoding", "vocabulary", "counts", "out", "overwrite")

Rows = list[dict[str, Any]]


def add_commands(commands: Any) -> None:
    summary = "search and word lists, by latent semantic analysis"
    group = commands.add_parser("lsa", help=summary, description=summary)
    own = group.add_subparsers(title="commands", metavar="COMMAND", required=True)

    fit = add_command(own, _fit, "fit", "fit a model to documents", "DOCUMENTS", _DOCUMENTS)
    add_output(fit, "the store for the model")
    _add_reading(fit)
    fit.add_argument("--counts", action="store_true", help="DOCUMENTS is a matrix of word counts")
    fit.add_argument("--vocabulary", metavar="FILE", help="that matrix's words, one a line")
    fit.add_argument("--stop-words", metavar="english|none|FILE", help="(default english)")
    fit.add_argument("--stem", metavar="LANGUAGE", help="a Snowball stemmer, such as english")
    _add_settings(fit)

    search = add_command(own, _search, "search", "find the documents that suit a query", *_MODEL)
    search.add_argument("query", nargs="+", metavar="QUERY", help="quote one of several words")
    search.add_argument("--mode", help="blend (default), latent, lexical or cosine")
    search.add_argument("--ids", nargs="+", metavar="ID", help="consider only these documents")
    _add_ranking(search, 10)

    expand = add_command(own, _expand, "expand", "list the words related to some seeds", *_MODEL)
    expand.add_argument("seeds", nargs="+", metavar="SEED")
    expand.add_argument("--keep-seeds", action="store_true", help="rank the seeds too")
    _add_ranking(expand, 30)

    similar = add_command(own, _similar, "similar", "find the documents like one", *_MODEL)
    similar.add_argument("id", metavar="ID")
    _add_ranking(similar, 10)

    concepts = add_command(own, _concepts, "concepts", "show each concept's top terms", *_MODEL)
    concepts.add_argument("-n", type=int, help="terms for each concept (default 10)")
    concepts.add_argument("-k", type=int, help="only the first K concepts")

    add = add_command(own, _add, "add", "add documents, replacing those with known ids", *_MODEL)
    add.add_argument("documents", metavar="DOCUMENTS", help=_DOCUMENTS)
    _add_reading(add)
    remove = add_command(own, _remove, "remove", "drop documents", *_MODEL)
    remove.add_argument("ids", nargs="+", metavar="ID")
    refit = add_command(own, _refit, "refit", "change k or the weights, reading no text", *_MODEL)
    _add_settings(refit)
    for parser in (add, remove, refit):
        add_output(parser, "another store for the result (default: change MODEL)", required=False)

    evaluate = add_command(own, _evaluate, "evaluate", "score searches or word lists", *_MODEL)
    evaluate.add_argument("queries", nargs="?", metavar="QUERIES", help="texts with ids")
    evaluate.add_argument("judgements", nargs="?", metavar="JUDGEMENTS", help="a qrels file")
    evaluate.add_argument("--mode", nargs="+", help="search modes (default all)")
    evaluate.add_argument("--depth", type=int, help="hits that MAP takes in (default 1000)")
    evaluate.add_argument("--seeds", nargs="+", help="score the word list of these seeds instead")
    evaluate.add_argument("--label", nargs="+", help="the labels that the word list should find")
    evaluate.add_argument("--measure", nargs="+", help="the word list's measures (default all)")
    evaluate.add_argument("--alpha", type=float, help="recall's weight in F (default 1)")
    evaluate.add_argument("-n", type=int, help="hits to score (default 10), or words (200)")
    evaluate.add_argument("-k", type=int, nargs="+", help="numbers of concepts to try")

    for parser in (fit, search, expand, similar, concepts, add, remove, refit, evaluate):
        add_resources(parser)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    add("--text", action="append", metavar="COLUMN", help="the text; repeat it to join columns")
    add("--id", metavar="COLUMN", help="the ids")
    add("--label", metavar="COLUMN", help="the labels")
    add("--encoding", help="such as cp1252 (default: detected)")


def _add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", type=int, help="how many concepts (default 100)")
    add = parser.add_argument_group("terms and weights").add_argument
    add("--min-df", type=count_or_share, help="fewest documents with a term, or their share")
    add("--max-df", type=count_or_share, help="most documents with a term, or their share")
    add("--max-terms", type=int, help="keep only the commonest terms")
    add("--local-weight", help="binary, count, length, log (default) or augmented")
    add("--global-weight", help="none, idf, probabilistic or entropy (default)")
    add("--normalization", help="none or cosine (default)")
    add_solver(parser)


def _add_ranking(parser: argparse.ArgumentParser, n: int) -> None:
    parser.add_argument("-n", type=int, help=f"how many to list (default {n})")
    parser.add_argument("-k", type=int, help="use only the first K concepts")
    parser.add_argument("--measure", help="cosine (default), dot or euclidean")
    parser.add_argument(
        "--unweighted", dest="weighted", action="store_false", help="ignore the singular values"
    )


def _fit(source: str, **options: Any) -> dict[str, Any]:
    fitting = taken(options, *_FIT_OPTIONS)
    ritz.LSA(**options).fit(source, **fitting)
    return ritz.info(fitting["out"])


def _search(source: str, query: list[str], **options: Any) -> Rows:
    search = unframed(_opened(source, options).search)
    return rows_of(search(query[0] if len(query) == 1 else query, openings=True, **options))


def _expand(source: str, **options: Any) -> Rows:
    return rows_of(unframed(_opened(source, options).expand)(**options))


def _similar(source: str, **options: Any) -> Rows:
    return rows_of(unframed(_opened(source, options).similar_documents)(**options))


def _concepts(source: str, **options: Any) -> Rows:
    model = _opened(source, options)
    terms = model.concepts(**options).groupby("concept")["term"].agg(" ".join)
    return rows_of({"concept": terms.index, "s": model.s[: len(terms)], "terms": terms})


def _add(source: str, **options: Any) -> dict[str, Any]:
    return _changed(source, "add", options)


def _remove(source: str, **options: Any) -> dict[str, Any]:
    return _changed(source, "remove", options)


def _refit(source: str, **options: Any) -> dict[str, Any]:
    return _changed(source, "refit", options)


def _evaluate(source: str, **options: Any) -> Rows:
    check_evaluation(options)
    model = _opened(source, options)
    evaluate = model.evaluate if "queries" in options else model.evaluate_expansion
    return frame_rows(evaluate(**options))


def check_evaluation(options: dict[str, Any]) -> None:
    searching = {"queries", "judgements", "mode", "depth"} & options.keys()
    expanding = {"seeds", "label", "measure", "alpha"} & options.keys()
    if not ({"queries", "judgements"} <= searching or {"seeds", "label"} <= expanding):
        raise InputError("give `queries` and `judgements`, or `seeds` and `label`")
    if searching and expanding:
        raise InputError(
            f"`{min(searching)}` is for searches and `{min(expanding)}` for word lists"
        )


def _changed(source: str, action: str, options: dict[str, Any]) -> dict[str, Any]:
    saving, seed = taken(options, "out", "overwrite"), taken(options, "seed")
    out = saving.pop("out", source)
    model = _opened(source, options, out)
    model.settings = replace(model.settings, **seed)
    getattr(model, action)(**options).save(out, **saving)
    return ritz.info(out)


def _opened(source: str, options: dict[str, Any], out: str | None = None) -> Any:
    """The model. Its own options leave `options`, as does `seed`: answering draws no numbers."""
    from ritz.storage.folders import folder_at
    from ritz.storage.store import read_store

    options.pop("seed", None)
    beside: dict[str, Any] = {"scratch": folder_at(out).resolved().parent.url} if out else {}
    return read_store(
        source, partial(ritz.LSA.open, **beside | taken(options, "memory", "scratch"))
    )
