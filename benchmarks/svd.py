"""Time ritz beside its peers, and fail if a speed target is missed.

    python benchmarks/svd.py [--corpus texts.jsonl] [--rounds 3] [CASE ...]

Every peer set-up runs once. The fastest that is accurate enough then alternates with ritz, and the
ratio is the median over those rounds. The headline cases take three times as many.
"""

import argparse
import functools
import sys
import tempfile
from dataclasses import dataclass
from statistics import median

import corpora
import numpy as np
import peers
import scipy.sparse as sp
from measuring import alternate, print_table, ratio, timed, verdict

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


def errors(matrix, result, reference):
    """The worst relative error in σ, and the worst residual as a share of its σ."""
    u, s, vt = result
    worst = np.abs(np.sort(s)[::-1] / reference - 1).max()
    if u is None:
        return worst, np.nan
    u, v = np.asarray(u, float), np.asarray(vt, float).T
    sides = (matrix @ v - u * s, matrix.T @ u - v * s)
    return worst, max((np.linalg.norm(side, axis=0) / s).max() for side in sides)


def survey(matrix, runs, case):
    """Run each set-up once. Return the table's rows, and the times of those accurate enough."""
    rows, accurate, reference = [], {}, None
    for label, run in runs.items():
        try:
            seconds, result = timed(run)
        except Exception as error:
            rows.append([label, f"fails: {type(error).__name__}", "", ""])
            continue
        reference = np.sort(result[1])[::-1] if reference is None else reference
        worst, residual = errors(matrix, result, reference)
        rows.append([label, f"{seconds:.3g}", f"{worst:.0e}", f"{residual:.0e}".replace("nan", "")])
        print(*rows[-1], file=sys.stderr)
        if worst <= 1e-5 and (case.tol > 1e-6 or residual <= case.tol):
            accurate[label] = seconds
    return rows, accurate


def compare(name, case, rounds, folder):
    """Return the case's row of the summary, its survey, and whether it met its targets."""
    matrix, k = case.matrix(), case.k
    source = ritz.ingest(matrix, f"{folder}/{name}.zarr").path if case.stored else matrix
    runs = {
        DEFAULTS: peers.svds(matrix, k, np.float64),
        "ritz": lambda: ritz.svd(source, k, tol=case.tol),
        **peers.exact_setups(matrix, k, precise=case.tol < 1e-6, thorough=case.headline),
        **(peers.primme_setups(matrix, k) if name == "real" else {}),
        **(peers.approximate_setups(matrix, k) if case.headline else {}),
    }
    runs["ritz"]()  # Loads the compiled kernels.
    rows, accurate = survey(matrix, runs, case)
    del accurate["ritz"]  # Fails if ritz was not accurate.
    fastest = min(accurate, key=accurate.get)
    contenders = {label: runs[label] for label in ("ritz", fastest)}
    # The shorter a run, the more the machine's noise moves it.
    times = alternate(
        contenders, rounds * (7 if accurate[fastest] < 0.7 else 1 + 2 * case.headline)
    )
    best, usual = ratio(times, fastest), accurate[DEFAULTS] / median(times["ritz"])
    size = f"{matrix.shape[0]:,} x {matrix.shape[1]:,}, {matrix.nnz / 1e6:.2g}M"
    seconds = (f"{median(times[label]):.3g}" for label in ("ritz", fastest))
    row = [name, size, k, next(seconds), f"{next(seconds)}: {fastest}", f"**{best:.1f}x**"]
    met = best >= 8 and usual >= 10 if case.headline else best >= 1
    return [*row, f"{usual:.1f}x"], rows, met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE")
    parser.add_argument("--corpus", help="JSON Lines with a `text` field; else all is generated")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    known = cases(options.corpus)
    with tempfile.TemporaryDirectory() as folder:
        names = options.names or list(known)
        found = {name: compare(name, known[name], options.rounds, folder) for name in names}
    heads = ["case", "size, non-zeros", "k", "ritz, s", "fastest peer, s", "ratio", "over defaults"]
    print_table(heads, [row for row, _, _ in found.values()])
    for name, (_, rows, _) in found.items():
        if known[name].headline:
            print_table([f"{name}: one run each", "seconds", "error in σ", "residual / σ"], rows)
    return verdict({name: met for name, (_, _, met) in found.items()})


if __name__ == "__main__":
    sys.exit(main())
