"""Columns of ids in delimited files, where a program may have dressed whole numbers as 12.0."""

import logging
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ritz.storage.errors import InputError
from ritz.storage.readers.tables.cells import LARGEST_EXACT_FLOAT, as_ids
from ritz.storage.readers.tables.columns import Cells, Place, Table
from ritz.storage.readers.tables.numbers import matches

logger = logging.getLogger(__name__)

TOTAL = re.compile(r"(grand )?(totals?|sum)\W*", re.IGNORECASE)

_PLAIN = r"^(0|-?[1-9]\d*)$"
_FLOAT = r"^-?(0|[1-9]\d*)(\.\d+|,00?)?([eE]\+\d+)?$"
_GROUPED = r"^[1-9]\d{0,2}([,'’\x{a0}\x{202f}]\d{3})+$"
_DOTTED = r"^[1-9]\d{0,2}(\.\d{3})+$"
_DECIMAL = r"^-?\d+[.,]\d+$"
_NO_NUMBER = re.compile(r"^0\d|^[^-\d]|[^-+.,\seE\d]")
_SHORTENED = r"^\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)$"


class IdColumn:
    """Reads one column's batches as ids. pandas writes 12.0, R 1e+05 and spreadsheets 1,024.

    The first batch with more than digits decides. Unless all its ids are whole numbers, the column
    is text for good, so that versions 1, 1.0 and 1.1 stay apart.

    known: a model's ids, in Arrow. If it has such versions, a file with only 2.0 means one too.
    """

    def __init__(
        self, table: Table, noun: str = "id", encoding: str | None = None, known: Any = None
    ) -> None:
        self._noun, self._encoding, self._separator = noun, encoding, table.separator
        self._known = None if known is None or pa.types.is_integer(known.type) else known
        self._is_numeric: bool | None = None
        self._points_group, self._count = False, 0

    def read(self, cells: Cells, place: Place) -> pa.Array:
        ids = as_ids(cells, place, self._encoding, self._noun)
        self._count += len(ids)
        if not self._separator or ids.type != pa.string() or not len(ids):
            return ids
        content = np.frombuffer(ids.buffers()[2] or b"0", np.uint8)
        if content.min() >= ord("0") and content.max() <= ord("9"):
            return ids
        if ord("+") in content and (cut := matches(ids, _SHORTENED)).any():
            raise InputError(
                f"{place(row := int(cut.argmax()))}: a spreadsheet has cut the {self._noun} "
                f"{ids[row]} short; format the column as text there, and save it again"
            )
        if (
            self._is_numeric is not False
            and self._count > 1
            and TOTAL.fullmatch(ids[-1].as_py())
            and not any(map(_NO_NUMBER.search, ids[-17:-1].to_pylist()))
        ):
            raise InputError(f"{place(len(ids) - 1)}: this row holds the totals; delete it")
        # A glance settles most columns of text.
        if self._is_numeric is None and any(map(_NO_NUMBER.search, ids[:16].to_pylist())):
            self._is_numeric = False
        if self._is_numeric is False:
            return ids
        if self._is_numeric is None and self._separator == b";":
            # A writer of floats would end every id in .000.
            self._points_group = self._count > len(ids) or not matches(ids, r"\.000$").all()
        is_plain, whole = pc.match_substring_regex(ids, _PLAIN), _as_whole(ids, self._points_group)
        if self._is_numeric is None and not pc.all(is_plain).as_py():
            self._is_numeric = pc.all(pc.or_(is_plain, whole.is_valid())).as_py() and (
                self._known is None or not matches(self._known, _DECIMAL).any()
            )
            if self._is_numeric:
                row = pc.index(is_plain, False).as_py()
                logger.warning(
                    "Reading the %s %s as %s, and so on.", self._noun, ids[row], whole[row]
                )
        if not self._is_numeric:
            return ids
        ids = pc.coalesce(whole, ids)
        if whole.null_count and (stray := matches(ids, _DECIMAL)).any():
            raise InputError(
                f"{place(row := int(stray.argmax()))}: the {self._noun} {ids[row]} is not a whole "
                "number, as those above were taken to be; correct it, or move its row to the top"
            )
        return ids


def _as_whole(ids: pa.Array, points_group: bool) -> pa.Array:
    """Each id as plain digits, or null if it is no whole number that a float holds exactly."""
    if points_group:
        ids = pc.if_else(matches(ids, _DOTTED), pc.replace_substring(ids, ".", ""), ids)
    texts = pc.if_else(pc.match_substring_regex(ids, _FLOAT), ids, None)
    texts = pc.replace_substring(texts, ",", ".")
    if texts.null_count:
        grouped = pc.if_else(pc.match_substring_regex(ids, _GROUPED), ids, None)
        texts = pc.coalesce(texts, pc.replace_substring_regex(grouped, r"\D", ""))
    numbers = texts.cast(pa.float64())
    exact = pc.and_(
        pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), float(LARGEST_EXACT_FLOAT))
    )
    return pc.if_else(exact, numbers, None).cast(pa.int64()).cast(pa.string())
