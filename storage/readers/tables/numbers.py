"""Convert a column of any type into numbers, however its decimals and thousands are marked."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ritz.storage.errors import InputError
from ritz.storage.readers.tables.cells import as_strings
from ritz.storage.readers.tables.columns import Cells, Place
from ritz.storage.sources import Array

_SPACE = r" '’\x{a0}\x{2009}\x{202f}"


class Numbers:
    """Reads one column's batches. 1,234 is read once some number shows which mark is the point.

    separator: that of the file. Between semicolons, 1.234 beside 17 needs the same proof.
    """

    def __init__(self, noun: str, dtype: Any = np.float64, separator: bytes = b"") -> None:
        self._noun, self._dtype = noun, dtype
        self._doubts_points = separator == b";"
        self._marks: set[str] = set()

    def read(self, cells: Cells, place: Place) -> Array:
        """All finite."""
        with np.errstate(over="ignore"):
            numbers: Array = self.or_nan(cells, place).astype(self._dtype, copy=False)
        if not np.isfinite(numbers).all():
            row = int(np.isfinite(numbers).argmin())
            found = as_strings(cells[row : row + 1], lambda _: place(row))[0].as_py()[:60]
            bound = " below 3e38" * (self._dtype == np.float32)
            raise InputError(
                f"{place(row)}: the {self._noun} must be a finite number{bound}; found {found!r}"
                if found
                else f"{place(row)}: the {self._noun} is missing; fill it in, or delete the row"
            )
        return numbers

    def or_nan(self, cells: Cells, place: Place) -> Array:
        """NaN where a cell is not a number."""
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            cells = cells if isinstance(cells, pa.Array) else pa.array(cells, from_pandas=True)
            is_text = cells.type in (pa.string(), pa.large_string())
            if not (is_text and ("," in self._marks or (self._doubts_points and not self._marks))):
                if is_text:
                    cells[:8].cast(pa.float64())  # Arrow is slow to fail on many.
                numbers = to_numpy(cells.cast(pa.float64(), safe=False))
                if is_text and not self._marks and b"." in bytes(cells.buffers()[2] or b""):
                    self._marks.add(".")
                return numbers
        return self._spelled(pc.utf8_trim_whitespace(as_strings(cells, place)), place)

    def _spelled(self, texts: pa.Array, place: Place) -> Array:
        """Slow, so each distinct text is read once."""
        encoded = texts.dictionary_encode()
        distinct, rows = encoded.dictionary, to_numpy(encoded.indices)
        point, comma = _with_point(distinct, ".", ","), _with_point(distinct, ",", ".")
        only_point, only_comma = (
            np.isnan(comma) > np.isnan(point),
            np.isnan(point) > np.isnan(comma),
        )
        before = set(self._marks)
        self._marks |= {mark for mark, only in ((".", only_point), (",", only_comma)) if only.any()}
        doubtful = ~np.isnan(point) & ~np.isnan(comma) & (point != comma)
        if not self._marks and (not self._doubts_points or matches(distinct, r"\.").all()):
            doubtful &= matches(distinct, ",")
        if "." in before and "," in self._marks:  # An earlier 1.234 may have been misread.
            doubtful |= only_comma
        if len(self._marks) != 1 and doubtful.any():
            row = int(doubtful[rows].argmax())
            raise InputError(
                f"{place(row)}: the comma or point in {texts[row].as_py()!r} may mark thousands or "
                "decimals; write numbers with a decimal point and no grouping"
            )
        numbers: Array = np.where(
            np.isnan(point) | (self._marks == {","}) & ~only_point, comma, point
        )
        return np.asarray(numbers[rows])


def _with_point(texts: pa.Array, point: str, group: str) -> Array:
    """The numbers, if decimals follow `point`."""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_SPACE}]\d{{3}})+)"
    pattern = rf"^[-+−]?({whole}([{point}]\d*)?|[{point}]\d+)([eE][-+]?\d+)?$"
    texts = pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)
    texts = pc.replace_substring_regex(texts, f"[{group}{_SPACE}]", "")
    texts = pc.replace_substring(pc.replace_substring(texts, point, "."), "−", "-")
    return to_numpy(texts.cast(pa.float64()))


def matches(texts: pa.Array, pattern: str) -> Array:
    return to_numpy(pc.match_substring_regex(texts, pattern))


def to_numpy(cells: pa.Array) -> Array:
    array: Array = cells.to_numpy(zero_copy_only=False)
    return array
