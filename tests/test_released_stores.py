"""A tiny store of each kind and format version. Every later release must open them, whole.

They are never made again: a new version of the format gets a new folder.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import ritz

MATRIX = np.array([[3.0, 0, 0], [0, 0, -2], [0, 1, 0], [4, 0, 0]])
TEXTS = {"a": "child safety at home", "b": "baby proofing your home", "c": "rust proofing a car"}
RATINGS = [(user, item, 1 + 4 * ((user + item) % 2)) for user in range(12) for item in range(8)]


@pytest.fixture(
    params=sorted(Path(__file__).parent.glob("stores/*.zip")), ids=lambda path: path.stem
)
def opened(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)

    def verified(kind):
        ritz.verify(tmp_path / f"{kind}.zarr")
        return ritz.open(tmp_path / f"{kind}.zarr")

    return verified


def test_a_matrix(opened):
    matrix = opened("matrix")
    np.testing.assert_array_equal(matrix.to_scipy().toarray(), MATRIX)
    assert list(matrix.column_labels) == ["x", "y", "é"]


def test_an_svd(opened):
    u, s, vt = result = opened("svd")
    np.testing.assert_allclose(np.asarray(u) * s @ np.asarray(vt), MATRIX, atol=1e-6)
    assert s.tolist() == pytest.approx([5, 2, 1]) and result.report.converged


def test_a_gha(opened):
    values = opened("gha").partial_fit(sp.csr_array(MATRIX)).singular_values_
    assert values.tolist() == pytest.approx([5 * 2**0.5, 2 * 2**0.5], rel=1e-3)


def test_an_lsa_model(opened):
    model = opened("lsa")
    assert (model.ids, model.search("rust")["id"][0]) == (list(TEXTS), "c")
    np.testing.assert_allclose(model.transform(TEXTS), model.document_vectors, atol=1e-6)
    assert model.add({"d": "quasar"}).search("quasar")["id"][0] == "d"


def test_a_recommender(opened):
    model = opened("recommender")
    users, items, ratings = zip(*RATINGS, strict=True)
    np.testing.assert_allclose(model.predict(users, items), ratings, atol=0.5)
    assert model.titles[0] == "Amélie" and model.recommend("ana", 1)["item"][0] not in ("0", 0)
    assert model.add([("bo", 0, 5), ("bo", 1, 1)]).predict("bo", 2)[0] > 3
