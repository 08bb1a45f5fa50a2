"""Columns of ids in delimited files, where a program may have dressed whole numbers as 12.0."""

import logging
import re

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
_GROUPED = r"^[1-9]\d{0,2}([,\x{a0}\x{202f}]\d{3})+$"
_NO_NUMBER = re.compile(r"^0\d|^[^-\d]|[^-+.,\seE\d]")
_SHORTENED = r"^\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)$"


class IdColumn:
    """Reads one column's batches as ids. pandas writes 12.0, R 1e+05 and spreadsheets 1,024.

    The first batch with more than digits decides. Unless all its ids are whole numbers, the column
    is text for good, so that versions 1, 1.0 and 1.1 stay apart.
    """

    def __init__(self, table: Table, noun: str = "id", encoding: str | None = None) -> None:
        self._noun, self._encoding = noun, encoding
        self._is_delimited = bool(table.separator)
        self._is_numeric: bool | None = None

    def read(self, cells: Cells, place: Place) -> pa.Array:
        ids = as_ids(cells, place, self._encoding, self._noun)
        if not self._is_delimited or ids.type != pa.string() or not len(ids):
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
            and TOTAL.fullmatch(ids[-1].as_py())
            and not any(map(_NO_NUMBER.search, ids[-17:-1].to_pylist()))
        ):
            raise InputError(f"{place(len(ids) - 1)}: this row holds the totals; delete it")
        # A glance settles most columns of text.
        if self._is_numeric is None and any(map(_NO_NUMBER.search, ids[:16].to_pylist())):
            self._is_numeric = False
        if self._is_numeric is False:
            return ids
        is_plain, whole = pc.match_substring_regex(ids, _PLAIN), _as_whole(ids)
        if self._is_numeric is None and not pc.all(is_plain).as_py():
            self._is_numeric = pc.all(pc.or_(is_plain, whole.is_valid())).as_py()
            if self._is_numeric:
                row = pc.index(is_plain, False).as_py()
                logger.warning(
                    "Reading the %s %s as %s, and so on.", self._noun, ids[row], whole[row]
                )
        return pc.coalesce(whole, ids) if self._is_numeric else ids


def _as_whole(ids: pa.Array) -> pa.Array:
    """Each id as plain digits, or null if it is no whole number that a float holds exactly."""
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
