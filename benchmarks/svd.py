"""Time ritz beside its peers, and fail if a speed target is missed.

    python benchmarks/svd.py [--corpus texts.jsonl] [--rounds 3] [CASE ...]

Every peer set-up runs once. The fastest that is accurate enough then alternates with ritz and
with `svds` at its defaults, and the ratios are medians over those rounds.
"""

import argparse
import functools
import sys
import tempfile
import time
from dataclasses import dataclass
from statistics import median

import corpora
import numpy as np
import peers
import scipy.sparse as sp

import ritz

DEFAULTS = "svds float64, defaults"


@dataclass
class Case:
    matrix: object
    k: int
    tol: float = 1e-4
    headline: bool = False
    stored: bool = True


def cases(corpus):
    generated = functools.cache(corpora.topic_corpus)
    real = functools.cache(lambda: corpora.tfidf(corpus)) if corpus else generated
    tall = functools.cache(lambda: corpora.topic_corpus(500_000, 5_000, 30))
    found = {
        "real": Case(real, 100, headline=True),
        "generated": Case(generated, 100, headline=True),
        "k10": Case(real, 10),
        "k300": Case(real, 300),
        "precise": Case(real, 100, tol=1e-10),
        "direct": Case(real, 100, stored=False),
        "tall": Case(tall, 100),
        "wide": Case(lambda: tall().T.tocsr(), 100),
        "small": Case(lambda: corpora.topic_corpus(2000, 1000, 50), 10, stored=False),
        "small-flat": Case(
            lambda: sp.random_array((2000, 1000), density=0.01, format="csr", rng=0),
            10,
            stored=False,
        ),
    }
    return {name: case for name, case in found.items() if corpus or name != "real"}


def timed(run):
    time.sleep(0.15)  # BLAS threads spin for a while after the last contender.
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def errors(matrix, result, reference):
    """The worst relative error in σ, and the worst residual as a share of its σ."""
    u, s, vt = result
    worst = np.abs(np.sort(s)[::-1] / reference - 1).max()
    if u is None:
        return worst, np.nan
    u, v = np.asarray(u, float), np.asarray(vt, float).T
    sides = (matrix @ v - u * s, matrix.T @ u - v * s)
    return worst, max((np.linalg.norm(side, axis=0) / s).max() for side in sides)


def compare(name, case, rounds, folder):
    matrix, k, precise = case.matrix(), case.k, case.tol < 1e-6
    print(
        f"\n### {name}: {matrix.shape[0]:,} x {matrix.shape[1]:,}, {matrix.nnz:,} non-zeros, k={k}"
    )
    print("\n| | seconds | error in σ | residual / σ |\n|---|---|---|---|")
    source = ritz.ingest(matrix, f"{folder}/{name}.zarr").path if case.stored else matrix
    runs = {
        DEFAULTS: peers.svds(matrix, k, np.float64),
        "ritz": lambda: ritz.svd(source, k, tol=case.tol),
        **peers.exact_setups(matrix, k, precise),
        **(peers.approximate_setups(matrix, k) if case.headline else {}),
    }
    runs["ritz"]()  # Loads the compiled kernels.
    accurate, reference = {}, None
    for label, run in runs.items():
        try:
            seconds, result = timed(run)
        except Exception as error:
            print(f"| {label} | fails: {type(error).__name__} | | |")
            continue
        reference = np.sort(result[1])[::-1] if reference is None else reference
        worst, residual = errors(matrix, result, reference)
        print(f"| {label} | {seconds:.3g} | {worst:.0e} | {residual:.0e} |", flush=True)
        if worst <= 1e-5 and (not precise or residual <= case.tol):
            accurate[label] = seconds
    if accurate.pop("ritz", None) is None:
        return False

    fastest = min(accurate, key=accurate.get)
    targets = {fastest: 4, DEFAULTS: 10} if case.headline else {fastest: 1}
    times = {label: [] for label in ("ritz", *targets)}
    for _ in range(rounds if accurate[fastest] > 0.5 else 7 * rounds):
        for label, seconds in times.items():
            seconds.append(timed(runs[label])[0])
    print(f"\nritz: {median(times['ritz']):.3g} s")
    met = True
    for label, target in targets.items():
        ratio = median(np.divide(times[label], times["ritz"]))
        print(f"{label}: {median(times[label]):.3g} s, {ratio:.2f}x (target {target}x)", flush=True)
        met &= ratio >= target
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE")
    parser.add_argument("--corpus", help="JSON Lines with a `text` field; else all is generated")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    known = cases(options.corpus)
    with tempfile.TemporaryDirectory() as folder:
        names = options.names or known
        missed = [name for name in names if not compare(name, known[name], options.rounds, folder)]
    return f"\nmissed: {', '.join(missed)}" if missed else 0


if __name__ == "__main__":
    sys.exit(main())
