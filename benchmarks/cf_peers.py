"""Other libraries' recommenders. A set-up is prepared outside the clock, and returns `fit`.

`fit()` gives a function from test users and items to ratings. Ids are numbers from 0.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from ritz.tasks.execution.threads import local_threads

PACKAGES = {"libmf": "libmf", "surprise": "scikit-surprise", "implicit": "implicit", "myfm": "myfm"}
MYFM_PYTHON = os.environ.get("MYFM_PYTHON", sys.executable)


def missing(peer):
    """What to say if this is a peer that cannot be used."""
    command, remedy = [sys.executable, "-c", f"import {peer}"], f"install {PACKAGES.get(peer)}"
    if peer == "myfm":
        command = [MYFM_PYTHON, "-I", "-c", "import myfm, numpy; assert numpy.__version__ < '2'"]
        remedy += ', "numpy<2" and "setuptools<80" in another place, and set MYFM_PYTHON'
    if peer in PACKAGES and subprocess.run(command, capture_output=True).returncode:
        return f"{peer} is missing; {remedy}"
    return None


def libmf(train, penalty):
    with contextlib.redirect_stdout(sys.stderr):
        from libmf import mf
    triples = np.ascontiguousarray(train[["user", "item", "rating"]], np.float32)
    penalties = {"lambda_p1": 0, "lambda_q1": 0, "lambda_p2": penalty, "lambda_q2": penalty}

    def fit():
        engine = mf.MF(k=64, nr_iters=20, nr_threads=local_threads(), quiet=True, **penalties)
        engine.fit(triples)

        def predict(users, items):
            found = np.einsum("ij,ij->i", engine.p_factors()[users], engine.q_factors()[items])
            return np.where(np.isnan(found), train.rating.mean(), found)

        return predict

    return fit


def myfm(train, test, sweeps):
    """Seconds to fit, and the test's ratings. myFM crashes under NumPy 2, so it runs apart."""
    with tempfile.TemporaryDirectory() as folder:
        pairs = [part[["user", "item"]].to_numpy() for part in (train, test)]
        np.savez(f"{folder}/given.npz", *pairs, train.rating.to_numpy(float))
        script = Path(__file__).with_name("cf_myfm.py")
        subprocess.run(
            [MYFM_PYTHON, "-I", script, folder, str(sweeps)], check=True, stdout=sys.stderr
        )
        seconds, ratings = np.load(f"{folder}/found.npz").values()
    return float(seconds), lambda users, items: ratings


def surprise(train):
    from surprise import SVD, Dataset, Reader

    reader = Reader(rating_scale=(train.rating.min(), train.rating.max()))
    data = Dataset.load_from_df(train[["user", "item", "rating"]], reader).build_full_trainset()

    def fit():
        engine = SVD(random_state=0).fit(data)
        pairs = np.frompyfunc(lambda user, item: engine.predict(user, item).est, 2, 1)
        return lambda users, items: pairs(users, items).astype(float)

    return fit


def implicit_als(clicks, alpha, penalty):
    """Here `fit()` gives the library's own model. `clicks` is a SciPy matrix."""
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    def fit():
        with threadpool_limits(1, "blas"):  # As the library asks.
            engine = AlternatingLeastSquares(64, penalty, alpha, iterations=15, random_state=0)
            engine.fit(clicks, show_progress=False)
        return engine

    return fit
