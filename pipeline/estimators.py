"""scikit-learn's TruncatedSVD and PCA, computed by ritz.

They are subclasses, so parameters, attributes and derived methods stay as scikit-learn has them.
Parameters that choose or tune its solvers are accepted and not used: the result is always exact.
"""

import numbers
from typing import Any, Self

import numpy as np
import scipy.sparse

from ritz.pipeline.decomposition import standardized
from ritz.pipeline.projection import project
from ritz.pipeline.result import SVD
from ritz.pipeline.session import Session
from ritz.pipeline.stores import existing_matrix
from ritz.pipeline.svd import svd
from ritz.storage.errors import InputError
from ritz.storage.readers.instances import is_instance
from ritz.storage.sources import Array
from ritz.tasks.svd.operator import safe_shift

try:
    from sklearn import decomposition
    from sklearn.utils import check_random_state
    from sklearn.utils.sparsefuncs import mean_variance_axis
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "ritz.PCA and ritz.TruncatedSVD need scikit-learn; run `pip install 'ritz[sklearn]'`, "
        "or use `ritz.svd`, with `center=True` for a PCA"
    ) from error

_TOLS = {np.dtype(np.float32): 1e-4, np.dtype(np.float64): 1e-7}
"""What scikit-learn's default, `tol=0`, stands for."""


class _Exact:
    """Besides arrays, it takes what need not fit in memory: a store, its path, or a Dask array."""

    n_components: Any
    random_state: Any
    tol: float
    components_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support = False
        return tags

    def _checked(self, X: Any, fitting: bool, **rules: Any) -> Any:
        stored = existing_matrix(X)
        if stored is None and not is_instance(X, "dask.array", "Array"):
            kinds = {"accept_sparse": ("csr", "csc", "coo"), "dtype": [np.float64, np.float32]}
            return validate_data(self, X, reset=fitting, **kinds, **rules)
        X = X if stored is None else stored
        if fitting:
            self.n_features_in_ = X.shape[1]
            vars(self).pop("feature_names_in_", None)
        return X

    def _decompose(self, X: Any, k: int | float, center: bool) -> SVD:
        self._validate_params()  # type: ignore[attr-defined]
        seed = self.random_state or 0
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        dtype = np.dtype(X.dtype if X.dtype in _TOLS else np.float64)
        tol = self.tol or _TOLS[dtype]
        result = svd(X, k, center=center, tol=tol, seed=int(seed), max_k=min(X.shape))
        self.components_ = np.asarray(result.vt).astype(dtype, copy=False)
        self.singular_values_, self.report_ = result.s.astype(dtype), result.report
        return result

    def _coordinates(self, X: Any, mean: Array | None) -> Array:
        found = project(X, self.components_, mean)
        return found.astype(np.result_type(found, X.dtype), copy=False)


class TruncatedSVD(_Exact, decomposition.TruncatedSVD):  # type: ignore[misc]
    """scikit-learn's `TruncatedSVD`. `report_` has the measured residuals."""

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        X = self._checked(X, fitting=True)
        self._validate_params()
        if self.n_components > X.shape[1]:
            raise InputError(
                f"n_components({self.n_components}) must be <= n_features({X.shape[1]})."
            )
        self._decompose(X, min(self.n_components, X.shape[0]), center=False)
        coordinates = self._coordinates(X, None)
        variances = coordinates.var(axis=0, dtype=np.float64)
        self.explained_variance_ = variances.astype(coordinates.dtype)
        self.explained_variance_ratio_ = self.explained_variance_ / (_total_variance(X) or 1)
        return coordinates

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._coordinates(self._checked(X, fitting=False), None)


class PCA(_Exact, decomposition.PCA):  # type: ignore[misc]
    """scikit-learn's `PCA`, for sparse data too. `report_` has the measured residuals."""

    def fit(self, X: Any, y: Any = None) -> Self:
        return self._learn(self._checked(X, fitting=True, ensure_min_samples=2))

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        X = self._checked(X, fitting=True, ensure_min_samples=2)
        return self._learn(X)._scores(X)

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._scores(self._checked(X, fitting=False))

    def _learn(self, X: Any) -> Self:
        wanted, rank = self.n_components, min(X.shape)
        if isinstance(wanted, str):
            raise InputError("n_components='mle' needs every value; give a count or a share")
        result = self._decompose(X, rank if wanted is None else wanted, center=True)
        assert result.mean is not None
        dtype, variances = self.components_.dtype, result.s**2 / (X.shape[0] - 1)
        self.n_samples_, self.n_components_ = X.shape[0], result.k
        self.mean_, self._exact_mean = result.mean.astype(dtype), result.mean
        self.explained_variance_ = variances.astype(dtype)
        self.explained_variance_ratio_ = result.shares.astype(dtype)
        rest = variances.sum() * max(1 / (result.shares.sum() or 1) - 1, 0)
        self.noise_variance_ = dtype.type(rest / (rank - result.k) if result.k < rank else 0)
        return self

    def _scores(self, X: Any) -> Array:
        scores = self._coordinates(X, self._exact_mean)
        if self.whiten:
            scores /= np.sqrt(self.explained_variance_).clip(np.finfo(scores.dtype).eps)
        return scores


def _total_variance(X: Any) -> float:
    if isinstance(X, np.ndarray):
        return float(X.var(axis=0, dtype=np.float64).sum())
    if scipy.sparse.issparse(X) and X.format != "coo" and X.has_canonical_format:
        return float(mean_variance_axis(X, axis=0)[1].sum(dtype=np.float64))
    with Session(None, None, None) as session:
        matrix = session.matrix(X)
        ready = standardized(session, matrix, center=True, scale=False)
    return float(np.ldexp(ready.energy or 0, -2 * safe_shift(ready.matrix)) / matrix.shape[0])
