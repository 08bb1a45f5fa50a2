"""Convert a column of any type into times."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ritz.storage.errors import InputError
from ritz.storage.readers.tables.cells import as_strings
from ritz.storage.readers.tables.columns import Cells, Place
from ritz.storage.readers.tables.numbers import Numbers, matches, to_numpy
from ritz.storage.sources import Array

_SHEET_1970, _SHEET_2100 = 25_569, 73_051
"""As spreadsheets count days."""
_ABOVE_12 = "(1[3-9]|[23][0-9])"
_DAY_FIRST, _MONTH_FIRST = rf"(^| ){_ABOVE_12}[-/]\d", rf"(^| )\d\d?[-/]{_ABOVE_12}[-/]"
_TIME_OF_DAY = r"(?i)^\d\d?(:\d\d){1,2}(\.\d+)? ?([ap]m)?$"
_YEAR_LAST = r"(^| )\d{1,2}[-/]\d{1,2}[-/]\d{2}|^\d{1,2}[- ][A-Za-z]{3}-\d{2}\b"
_TIME_REMEDY = "give its format, as with time_format='%d/%m/%Y', or leave it out with time=False"


class Clock:
    """Reads one column's batches as seconds since 1970, in UTC. A missing time is NaN.

    dated: whether the column is called a date, so that 45322 and 20240131 are days.
    """

    def __init__(self, form: str | None = None, dated: bool = False) -> None:
        self._dated, self._counts_days = dated and not form, False
        self._numbers = Numbers("time")
        self._form = form
        self._day_first: bool | None = None

    def seconds(self, cells: Cells, place: Place) -> Array:
        seconds = self._as_written(cells, place)
        if self._dated and not np.isnan(seconds).all():
            low, high = np.nanmin(seconds), np.nanmax(seconds)
            if low >= _SHEET_1970 and high < _SHEET_2100:
                self._counts_days = True
                return np.asarray((seconds - _SHEET_1970) * 86400)
            if low >= 1900_00_00 and high < 2100_00_00:
                self._counts_days = True
                return Clock("%Y%m%d").seconds(pa.array(seconds), place)
            if self._counts_days or (_SHEET_1970 <= low < _SHEET_2100 and high > 1e8):
                row = int(np.nanargmax(abs(seconds - np.nanmedian(seconds))))
                raise InputError(f"{place(row)}: this date is unlike the others; write all alike")
            self._dated = False
        return seconds

    def _as_written(self, cells: Cells, place: Place) -> Array:
        with suppress(pa.ArrowException, OverflowError):
            cells = cells if isinstance(cells, pa.Array) else pa.array(cells, from_pandas=True)
        if isinstance(cells, pa.Array) and str(cells.type).startswith(("timestamp", "date")):
            return _since_1970(cells.cast(pa.timestamp("us"), safe=False))
        if isinstance(cells, pa.Array) and cells.type not in (pa.string(), pa.large_string()):
            with suppress(pa.ArrowException):
                if not self._form:
                    return _from_epoch(cells.cast(pa.float64(), safe=False))
        texts = as_strings(cells, place)
        if not self._form:
            if seconds := _standard(texts):
                return seconds[0]
            if seconds := _standard(pc.if_else(pc.equal(texts, ""), None, texts)):
                return seconds[0]
        return self._spelled(texts, place)

    def _spelled(self, texts: pa.Array, place: Place) -> Array:
        """Slow, so each distinct text is read once."""
        encoded = texts.dictionary_encode()
        distinct, rows = encoded.dictionary, encoded.indices.to_numpy()

        def first_place(at: int) -> str:
            return place(int((rows == at).argmax()))

        numbers = (
            np.full(len(distinct), np.nan)
            if self._form
            else self._numbers.or_nan(distinct, first_place)
        )
        if self._form or self._day_first is not None or not matches(distinct, _YEAR_LAST).any():
            dates = _parsed(distinct, self._form, bool(self._day_first))
            if self._day_first is not None:  # pandas would swap the day and the month.
                dates[matches(distinct, _MONTH_FIRST if self._day_first else _DAY_FIRST)] = np.nan
        else:
            dates = self._settle_order(distinct, first_place)
        seconds = np.where(np.isnan(numbers), dates, _from_epoch(pa.array(numbers)))
        if (bad := (np.isnan(seconds) & ~matches(distinct, "^$"))[rows]).any():
            row = int(bad.argmax())
            raise InputError(f"{place(row)}: {texts[row].as_py()!r} is not a time; {_TIME_REMEDY}")
        return np.asarray(seconds[rows])

    def _settle_order(self, texts: pa.Array, place: Place) -> Array:
        """01/02/2024 can be read once some date shows whether days or months come first."""
        days = matches(texts, f"^{_ABOVE_12}[-/ ]|{_DAY_FIRST}")
        months = matches(texts, _MONTH_FIRST)
        if days.any() != months.any():
            self._day_first = bool(days.any())
            return _parsed(texts, None, self._day_first)
        one, other = (_parsed(texts, None, order) for order in (True, False))
        if (differ := np.nan_to_num(one) != np.nan_to_num(other)).any():
            at = int(differ.argmax())
            raise InputError(
                f"{place(at)}: {texts[at].as_py()!r} may have the day or the month first; "
                + _TIME_REMEDY
            )
        return one


def is_time_of_day(cell: object) -> bool:
    return bool(re.match(_TIME_OF_DAY, str(cell)))


def _standard(texts: pa.Array) -> list[Array]:
    """The seconds, if all are numbers or all are in ISO 8601. Arrow is slow to fail on many."""
    for kind in (pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            texts[:8].cast(kind)
            return [(_from_epoch if kind == pa.float64() else _since_1970)(texts.cast(kind))]
    return []


def _parsed(texts: pa.Array, form: str | None, day_first: bool) -> Array:
    import pandas

    # Dates with dots have the day first everywhere, and those that begin with a year never do.
    first = (day_first | matches(texts, r"^\d\d?\.")) & ~matches(texts, r"^\d{4}")
    seconds, values = np.empty(len(texts)), texts.to_numpy(zero_copy_only=False)
    for order in (True, False):
        options: dict[str, Any] = {"format": form or "mixed", "dayfirst": order, "utc": True}
        try:
            dates = pandas.to_datetime(values[first == order], errors="coerce", **options)
        except ValueError as error:
            raise InputError(f"time_format={form!r} cannot be used: {error}") from None
        seconds[first == order] = _since_1970(pa.array(dates, from_pandas=True))
    if not form:
        seconds[matches(texts, _TIME_OF_DAY)] = np.nan  # pandas would supply today's date.
        seconds[matches(texts, rf"^\d\d?\.{_ABOVE_12}\.")] = np.nan  # It would swap these alone.
    return seconds


def _since_1970(stamps: pa.Array) -> Array:
    ticks = to_numpy(stamps.cast(pa.int64()))
    return ticks / {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[stamps.type.unit]


def _from_epoch(numbers: pa.Array) -> Array:
    """What would be past the year 5000 in seconds is in a finer unit."""
    seconds = to_numpy(numbers)
    for _ in range(3):
        if (fine := np.abs(seconds) > 1e11).any():
            seconds = np.where(fine, seconds / 1000, seconds)
    return seconds
