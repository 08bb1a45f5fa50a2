"""The estimators, against scikit-learn's own."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matrices import counts
from sklearn import decomposition
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import ritz

DIGITS, LABELS = load_digits(return_X_y=True)
SHARED = ["components_", "singular_values_", "explained_variance_", "explained_variance_ratio_"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [ritz.TruncatedSVD(), ritz.PCA(), ritz.PCA(1, whiten=True)])
def test_scikit_learn_s_own_checks(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize("form", [np.array, sp.csr_matrix, sp.csc_array, pd.DataFrame])
@pytest.mark.parametrize("options", [{"n_components": 10, "whiten": True}, {"n_components": 0.9}])
def test_pca_agrees_on_the_digits(form, options):
    ours, theirs = ritz.PCA(**options), decomposition.PCA(**options, svd_solver="full")
    scores = ours.fit_transform(form(DIGITS))
    np.testing.assert_allclose(scores, theirs.fit_transform(DIGITS), atol=1e-5)
    for name in [*SHARED, "mean_", "noise_variance_", "n_components_", "n_samples_"]:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-7, 1e-7)
    np.testing.assert_allclose(
        ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-5
    )
    assert ours.score(DIGITS) == pytest.approx(theirs.score(DIGITS))


@pytest.mark.parametrize("shape", [(900, 300), (300, 900)])
def test_truncated_svd_agrees_and_takes_a_store(shape, tmp_path):
    matrix = counts(*shape).astype(np.float64)
    theirs = decomposition.TruncatedSVD(8, algorithm="arpack", random_state=0).fit(matrix)
    for source in (matrix, ritz.ingest(matrix, tmp_path / "a.zarr").path):
        ours = ritz.TruncatedSVD(8, n_iter=7, random_state=np.random.RandomState(0))
        np.testing.assert_allclose(ours.fit_transform(source), theirs.transform(matrix), atol=1e-4)
        for name in SHARED:
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [ritz.PCA, ritz.TruncatedSVD])
def test_fit_transform_equals_fit_then_transform(kind, dtype):
    matrix = counts(200, 700).astype(dtype)
    together = kind(9).fit_transform(matrix)
    assert together.dtype == dtype
    np.testing.assert_array_equal(together, kind(9).fit(matrix).transform(matrix))


def test_pipelines_clones_and_pickles():
    pipeline = make_pipeline(ritz.PCA(20), RidgeClassifier()).set_output(transform="pandas")
    fitted = pickle.loads(pickle.dumps(clone(pipeline).fit(DIGITS, LABELS)))
    theirs = make_pipeline(decomposition.PCA(20), RidgeClassifier()).fit(DIGITS, LABELS)
    np.testing.assert_array_equal(fitted.predict(DIGITS), theirs.predict(DIGITS))
    assert list(fitted[0].transform(DIGITS[:1]).columns[:2]) == ["pca0", "pca1"]


def test_the_rest_of_ritz_works_without_scikit_learn():
    program = """
import sys
sys.modules["sklearn"] = None
import ritz
ritz.GHA(1).partial_fit([[1, 2]]), ritz.svd([[1, 2], [3, 5]], 1, center=True)
ritz.PCA
"""
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "ritz[sklearn]" in errors.splitlines()[-1]
