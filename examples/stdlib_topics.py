"""Decompose a real matrix with nothing to download: the words of Python's own library.

Each function or class of the standard library is a row, and each word a column.
"""

import re
import sysconfig
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import svds

import ritz

K = 100


def definitions():
    library = Path(sysconfig.get_path("stdlib"))
    for path in sorted([*library.glob("*.py"), *library.glob("*/*.py")]):
        if path.parent.name not in ("site-packages", "test"):
            yield from re.split(r"\n *(?:def|class) ", path.read_text("utf-8", "replace"))


def tfidf(texts):
    column_of = defaultdict(lambda: len(column_of))
    entries = [
        (row, column_of[word], count)
        for row, text in enumerate(texts)
        for word, count in Counter(re.findall("[a-z]{3,}", text.lower())).items()
    ]
    rows, columns, counts = np.array(entries).T
    weights = np.log1p(counts) * np.log(rows.max() / np.bincount(columns))[columns]
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    return sp.csr_array((weights, (rows, columns))), np.array(list(column_of))


matrix, words = tfidf(definitions())
print(f"{matrix.shape[0]:,} definitions x {matrix.shape[1]:,} words, {matrix.nnz:,} non-zeros")

ritz.svd(matrix, K)  # The first call compiles or loads the kernels.
result = ritz.svd(matrix, K)
u, s, vt = result
report = result.report
print(f"ritz:  {report.seconds:.2f} s, {report.passes} passes, ", end="")
print(f"every residual within {(report.residuals / s).max():.0e} of its singular value")

start = time.perf_counter()
expected = svds(matrix, K)[1][::-1]
print(f"SciPy: {time.perf_counter() - start:.2f} s")
print(f"The {K} singular values differ from SciPy's by at most {abs(s / expected - 1).max():.0e}\n")

for value, concept in zip(s[:10], vt, strict=False):
    print(f"{value:5.1f}  {' '.join(words[np.argsort(-abs(concept))[:7]])}")
