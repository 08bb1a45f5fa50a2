"""Other libraries' truncated SVDs. A set-up is prepared outside the clock; it gives u, s, vt."""

import importlib.util

import numpy as np
import scipy.sparse.linalg


def svds(matrix, k, dtype, solver="arpack", tol=0):
    matrix = matrix.astype(dtype)
    # PROPACK's default limit of 10·k steps is too low for small k.
    steps = {"maxiter": min(10 * k + 300, *matrix.shape)} if solver == "propack" else {}
    return lambda: scipy.sparse.linalg.svds(matrix, k, tol=tol, solver=solver, rng=0, **steps)


def primme(matrix, k, dtype, tol, block):
    import primme

    matrix = scipy.sparse.csr_matrix(matrix, dtype=dtype)
    return lambda: primme.svds(matrix, k, tol=tol, maxBlockSize=block)


def exact_setups(matrix, k, precise=False, thorough=False):
    """Set-ups that might be accurate enough. The benchmark measures which are."""
    dtype = np.float64 if precise else np.float32
    arpack, propack = ((1e-5,), (1e-10,)) if precise else ((1e-2, 3e-2, 1e-1), (1e-4, 1e-3, 1e-2))
    if not thorough:  # PROPACK is slow on long matrices, and its tolerance matters little.
        arpack, propack = arpack[-2:], propack[len(propack) // 2 :][:1]
    name = np.dtype(dtype).name
    setups = {}
    for solver, tols in (("arpack", arpack), ("propack", propack)):
        for tol in tols:
            setups[f"svds {solver} {name} tol={tol:g}"] = svds(matrix, k, dtype, solver, tol)
    return setups


def primme_setups(matrix, k):
    blocks = (1, 8) if importlib.util.find_spec("primme") else ()
    return {
        f"PRIMME float32 tol=0.0001 block={block}": primme(matrix, k, np.float32, 1e-4, block)
        for block in blocks
    }


def scikit_learn(matrix, k):
    from sklearn.utils.extmath import randomized_svd

    return lambda: randomized_svd(matrix, k, n_iter=5, random_state=0)  # As TruncatedSVD calls it.


def gensim(matrix, k):
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LsiModel

    def run():
        corpus = Sparse2Corpus(scipy.sparse.csr_matrix(matrix), documents_columns=False)
        words = {column: str(column) for column in range(matrix.shape[1])}
        model = LsiModel(corpus, num_topics=k, id2word=words, random_seed=0)
        return None, model.projection.s, None

    return run


def dask_compressed(matrix, k):
    import dask
    import dask.array

    chunked = dask.array.from_array(scipy.sparse.csr_matrix(matrix), (16384, -1), asarray=False)
    return lambda: dask.compute(*dask.array.linalg.svd_compressed(chunked, k, seed=0))


def approximate_setups(matrix, k):
    return {
        "scikit-learn, defaults": scikit_learn(matrix, k),
        "gensim, defaults": gensim(matrix, k),
        "dask svd_compressed, defaults": dask_compressed(matrix, k),
    }
