"""What every kind of table offers, and how its columns are chosen by name or position."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from ritz.storage.errors import InputError, listed

SAMPLE_ROWS = 200
BATCH_ROWS = 2**10
RUN_CHARACTERS = 2**20

Cells: TypeAlias = Any
"""An Arrow array, or a list of Python values where the types may vary."""
Place: TypeAlias = Callable[[int], str]
"""Names a row of a batch for an error message, as in "line 7"."""


class Rows(NamedTuple):
    columns: list[Cells]
    place: Place


class Table(NamedTuple):
    names: list[str]
    """Without a header, the positions: "0", "1" and so on."""
    sample: list[list[Any]]
    """The first values of each column."""
    read: Callable[[list[int]], Iterator[Rows]]
    """The columns at these positions, in bounded batches. Call it once."""
    has_header: bool = True
    index_column: int | None = None
    """The position of a pandas index that is not the default one."""
    separator: bytes = b""
    """Of a delimited file, in which the writer could give no cell a type."""


def counting_from(first: int, noun: str = "row") -> Place:
    return lambda row: f"{noun} {first + row:,} (counting from 0)"


def runs(items: Iterable[Any]) -> Iterator[list[Any]]:
    """Consecutive Python objects, in lists that are bounded in length and in the text they hold."""
    run: list[Any] = []
    size = 0
    for item in items:
        run.append(item)
        size += len(item) if isinstance(item, str | bytes) else _characters(item)
        if size >= RUN_CHARACTERS or len(run) == BATCH_ROWS:
            yield run
            run, size = [], 0
    if run:
        yield run


def _characters(row: object) -> int:
    cells = (
        row.values() if isinstance(row, Mapping) else row if isinstance(row, tuple | list) else ()
    )
    return sum(len(cell) for cell in cells if isinstance(cell, str | bytes))


def plain(name: object) -> str:
    """A name without its case and separators, so that "Doc ID" is "doc_id"."""
    return re.sub(r"[\s_#.-]+", "", str(name)).casefold()


def is_position(name: object) -> bool:
    return str(name).isascii() and str(name).isdigit()


def named_column(table: Table, name: str | int, option: str) -> int:
    """The column that the user asked for."""
    found = [at for at, other in enumerate(table.names) if other == str(name)]
    found = found or _matching(table, name)
    if not found and is_position(name) and int(name) < len(table.names):
        return int(name)
    if len(found) != 1:
        raise column_error(table, f"{len(found) or 'no'} columns are named {name!r}", option)
    return found[0]


def usual_column(
    table: Table, names: Iterable[str], taken: Sequence[int | None] = ()
) -> int | None:
    """The column with the earliest of `names`."""
    for name in names:
        found = [at for at in _matching(table, name) if at not in taken]
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named {name!r}; rename all but one")
        if found:
            return found[0]
    return None


def column_error(table: Table, problem: str, option: str) -> InputError:
    columns = listed(table.names, 30) + ("" if table.has_header else " (there is no header)")
    return InputError(f"{problem}; choose with {option}= or --{option} from: {columns}")


def _matching(table: Table, name: object) -> list[int]:
    return [at for at, other in enumerate(table.names) if plain(other) == plain(name)]
