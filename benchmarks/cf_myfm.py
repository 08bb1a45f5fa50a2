"""Fit myFM to FOLDER/given.npz for some SWEEPS. `cf_peers.py` runs this under NumPy 1."""

import sys
import time

import numpy as np
import scipy.sparse as sp
from myfm import MyFMRegressor

folder, sweeps = sys.argv[1], int(sys.argv[2])
train, test, ratings = np.load(f"{folder}/given.npz").values()
sides = (np.maximum(train.max(0), test.max(0)) + 1).tolist()


def design(pairs):
    columns = (pairs + [0, sides[0]]).ravel()
    starts = np.arange(0, len(columns) + 1, 2)
    return sp.csr_matrix((np.ones(len(columns)), columns, starts), (len(pairs), sum(sides)))


x, engine, start = design(train), MyFMRegressor(rank=32), time.perf_counter()
engine.fit(x, ratings, n_iter=sweeps, n_kept_samples=sweeps * 3 // 4, group_shapes=sides)
np.savez(f"{folder}/found.npz", time.perf_counter() - start, engine.predict(design(test)))
