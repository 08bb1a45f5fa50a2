"""Numbering and finding ids, against a dict."""

from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ritz.pipeline.ids import given_ids

RANDOM = np.random.default_rng(0)
INTEGERS = [
    -(2**63),
    2**63 - 1,
    *(RANDOM.integers(-300, 999, 2000) << np.tile([0, 40], 1000)).tolist(),
]
TEXTS = [
    "",
    "é",
    "007",
    "-0",
    "-",
    "1e3",
    "+5",
    *map(str, [-(2**63), 2**63 - 1, 2**63, 2**64 + 7]),
    *map(str, RANDOM.integers(-300, 999, 2000)),
]


@pytest.mark.parametrize(("first", "second"), [*product([[], INTEGERS, TEXTS], repeat=2)])
def test_numbers_agree_with_a_dict(first, second):
    second, numbers = [*second[::-2], *second[:9]], {}
    expected = [numbers.setdefault(str(id), len(numbers)) for id in first]
    known, found = given_ids(first, "id").numbered()
    assert found.tolist() == expected
    more = given_ids(second, "id")
    assert known.find(more).tolist() == [numbers.get(str(id), -1) for id in second]
    grown, found = known.extended(more)
    assert found.tolist() == [numbers.setdefault(str(id), len(numbers)) for id in second]
    assert list(map(str, grown.values)) == list(numbers)


@pytest.mark.parametrize(
    "given",
    [
        range(7, 9),
        iter([7.0, np.int8(8)]),
        ["7", 8],
        np.array([7, 0, 8], np.uint8)[::2],
        np.array(["7", "8"]),
        np.array([b"7", b"8"]),
        pd.Series([7, 8], dtype="Int64"),
        pd.Series(["7", "8"], dtype="category"),
        pd.Index([7.0, 8.0]),
        pa.array(["6", "7", "8"])[1:],
        pa.chunked_array([[7], [8]]),
    ],
    ids=lambda given: type(given).__name__,
)
def test_any_kind_of_list_names_the_same_ids(given):
    assert given_ids([8, 7], "id").find(given_ids(given, "id")).tolist() == [1, 0]
