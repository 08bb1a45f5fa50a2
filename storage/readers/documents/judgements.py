"""Relevance judgements: how well each document answers each query."""

import os
from collections.abc import Iterable, Mapping
from itertools import starmap
from typing import Any

from ritz.storage.errors import InputError, listed
from ritz.storage.readers.files.trees import opened_file
from ritz.storage.readers.tables.columns import Rows, Table, usual_column
from ritz.storage.readers.tables.formats import read_table
from ritz.storage.readers.tables.frames import frame_table
from ritz.storage.readers.tables.identifiers import IdColumn
from ritz.storage.readers.tables.layouts import Expected
from ritz.storage.readers.tables.numbers import Numbers

QUERY_NAMES = ("query_id", "qid", "query", "topic_id", "topic")
DOCUMENT_NAMES = ("doc_id", "document_id", "corpus_id", "docno", "did", "pid", "document", "doc")
GRADE_NAMES = ("grade", "relevance", "rel", "score", "label", "judgement", "judgment", "relevant")
ITERATION_NAMES = ("iteration", "iter", "q0")

_POSITIONS = {2: [0, 1], 3: [0, 1, 2], 4: [0, 2, 3]}
# TREC's second field is often "Q0", so ITERATION_NAMES do not mark a header.
_EXPECTED = Expected((*QUERY_NAMES, *DOCUMENT_NAMES, *GRADE_NAMES), numeric=True)


def read_judgements(
    source: object, known: tuple[Any, Any] = (None, None)
) -> dict[str, dict[str, float]]:
    """Query id -> document id -> grade. A pair that is listed without a grade has grade 1.

    known: the ids of the queries and of the documents, in Arrow.
    """
    if isinstance(source, str | os.PathLike):
        with opened_file(source, "judgements") as (file, name):
            return _collected(read_table(file, name, _EXPECTED, None), known)
    if table := frame_table(source):
        return _collected(table)
    if isinstance(source, Mapping):
        names = ["query", "document", "grade"]
        return _collected(
            Table(names, [[name] for name in names], lambda _: starmap(_query_rows, source.items()))
        )
    raise InputError(
        f"cannot read judgements from an object of type {type(source).__name__}; give a path, a "
        "DataFrame, or a dict of query to documents or to {document: grade}"
    )


def _query_rows(query: object, judged: Any) -> Rows:
    if isinstance(judged, str | bytes) or not isinstance(judged, Iterable):
        judged = [judged]
    pairs = list(judged.items()) if hasattr(judged, "items") else [(one, 1) for one in judged]
    columns = [[query] * len(pairs), [pair[0] for pair in pairs], [pair[1] for pair in pairs]]
    return Rows(columns, lambda row: f"query {query!r}")


def _choose(table: Table) -> list[int]:
    width = len(table.names)
    if not table.has_header or table.names == [str(at) for at in range(width)]:
        if width not in _POSITIONS:
            raise InputError(
                "expected 'query document', 'query document grade' or 'query 0 document grade'; "
                f"found {width} fields"
            )
        if width == 4 and len(set(table.sample[2])) == 1 < len(set(table.sample[1])) - 1:
            raise InputError(
                "expected 'query 0 document grade', but the second field varies and the third "
                "does not; add a header that names the query, document and grade"
            )
        return _POSITIONS[width]
    query, document, grade, iteration = (
        usual_column(table, names)
        for names in (QUERY_NAMES, DOCUMENT_NAMES, GRADE_NAMES, ITERATION_NAMES)
    )
    # A column that is left over may be the grades under another name.
    unknown = set(range(width)) - {query, document, grade, iteration, table.index_column}
    if query is None or document is None or (grade is None and unknown):
        raise InputError(
            f"the columns are {listed(table.names, 30)}; name them query, document and grade"
        )
    return [query, document] if grade is None else [query, document, grade]


def _collected(table: Table, known: tuple[Any, Any] = (None, None)) -> dict[str, dict[str, float]]:
    judgements: dict[str, dict[str, float]] = {}
    ids = IdColumn(table, "query", known=known[0]), IdColumn(table, "document", known=known[1])
    numbers = Numbers("grade")
    for columns, place in table.read(_choose(table)) if any(table.sample) else ():
        queries, documents = (ids[at].read(columns[at], place).to_pylist() for at in (0, 1))
        grades = numbers.read(columns[2], place).tolist() if columns[2:] else [1.0] * len(queries)
        for row, (query, document, grade) in enumerate(
            zip(queries, documents, grades, strict=True)
        ):
            earlier = judgements.setdefault(str(query), {}).setdefault(str(document), grade)
            if earlier != grade:
                raise InputError(
                    f"{place(row)}: query {query} grades document {document} both {earlier:g} "
                    f"and {grade:g}; keep one"
                )
    if not judgements:
        raise InputError("there are no judgements; list at least one query and document")
    return judgements
